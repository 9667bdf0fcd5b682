# @package _global_
# How strong the adaptive attack is: its methods against random search, by budget and by steps.
defaults:
  - /common/study
  - _self_

study: sieve_adaptive
controls: none
hydra:
  sweeper:
    params:
      dataset: cifar10
      detector: sieve
      attack: adaptive
      attack.method: orthogonal
      samples.evaluation: {small: 100, paper: 1000}
    grids:
      - attack.method: orthogonal,selective,queries,random
        attack.eps: 1/255,2/255,8/255
      - {attack.eps: 2/255, attack.steps: "6,20"}
      - attack.eps: 1

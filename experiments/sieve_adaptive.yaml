# @package _global_
# Sieve against the adaptive attack's ensemble, by budget.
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
      attack.eps: 4/255,2/255,1/255
      attack.check_images: {small: 4, paper: 8}
      attack.budget_images: {small: 10, paper: 100}
      samples.evaluation: {small: 100, paper: 1000}

# @package _global_
# Sieve beside the strongest other detectors, each fitted once on sieve's own mix of attacks, and without its target.
defaults:
  - /common/study
  - _self_

study: sieve_rivals
hydra:
  sweeper:
    params:
      dataset: cifar10
      samples.evaluation: {small: 2000, paper: 3000}
      detector: sieve,sieve_blind,high_pass_resnet,lhe_resnet,esrm,sid,mahalanobis
      fit_attack: mix
    grids:
      - {attack: "fgsm,pgd", attack.eps: 0.01}
      - {attack: deepfool, attack.margin: "0,10"}
      - {attack: cw, attack.margin: 2}

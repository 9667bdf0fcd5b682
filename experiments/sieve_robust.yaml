# @package _global_
# Sieve with a robust second network: against the papers' attacks, compressed and smooth ones, and the ensemble.
defaults:
  - /common/study
  - _self_

study: sieve_robust
controls: none
hydra:
  sweeper:
    params:
      dataset: cifar10
      detector: sieve_robust
    grids:
      - attack: fgsm,bim,mim,deepfool,cw,jpeg,low_frequency
      - {attack: pgd, controls: all}
      - attack: adaptive
        attack.eps: 2/255
        attack.check_images: {small: 4}
        attack.budget_images: {small: 20}
        samples.evaluation: {small: 200}
      - attack: adaptive
        attack.eps: 4/255
        attack.check_images: {small: 4}
        attack.budget_images: {small: 0}
        samples.evaluation: {small: 100}

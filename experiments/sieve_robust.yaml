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
      skip_evaluation: {small: 2000}  # the last third of the evaluation images, as for sieve
    grids:
      - attack: fgsm,bim,mim
        attack.eps: 0.01,0.03
      - attack: deepfool,cw,jpeg,low_frequency
      - {attack: pgd, attack.eps: 0.01}
      - {attack: pgd, attack.eps: 0.03, controls: all}
      - attack: adaptive
        attack.eps: 2/255
        attack.budget_images: {small: 30}
        samples.evaluation: {small: 300}
      - attack: adaptive
        attack.eps: 1/255,4/255
        attack.budget_images: {small: 0}
        samples.evaluation: {small: 100}

# @package _global_
# One sieve for each data set, against small and large attacks and attacks pushed past the boundary.
defaults:
  - /common/study
  - _self_

study: sieve
hydra:
  sweeper:
    params:
      detector: sieve
    when:
      dataset=cifar10: {samples.evaluation: {small: 2000}}
    grids:
      - dataset: cifar10
        attack: fgsm,bim,mim,pgd
        attack.eps: 0.01,0.03
      - dataset: imagenet
        attack: fgsm,bim,mim,pgd
        attack.eps: {small: 4/255, paper: "0.01,4/255,0.03"}
      - dataset: mnist
        attack: fgsm,bim,mim,pgd
        attack.eps: 0.1,0.3
      - dataset: mnist,cifar10
        attack: deepfool,cw
        attack.margin: 0,2,10
      - dataset: mnist,cifar10
        attack: cw_next,cw_least_likely
      - dataset: imagenet
        attack: deepfool,cw
      - dataset: cifar10
        attack: jpeg

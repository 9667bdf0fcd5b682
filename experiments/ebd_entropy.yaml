# @package _global_
# Entropy before and after reduction, the difference's distribution, and value histograms: EBD figures 2, 3, 5 and 7.
defaults:
  - /common/ebd_study
  - _self_

study: ebd_entropy
record_entropy: true
hydra:
  sweeper:
    params:
      dataset: mnist,cifar10,imagenet
      attack: fgsm,bim,mim,deepfool_paper,cw_next,cw_least_likely
      detector: ebd
      pixels: float
      bit_depth: 5,6,7

# @package _global_
# Bit-depth reduction against median smoothing, non-local means and pixel deflection: EBD figure 6.
defaults:
  - /common/ebd_study
  - _self_

study: ebd_transforms
record_entropy: true
hydra:
  sweeper:
    params:
      dataset: {small: cifar10, paper: "cifar10,imagenet"}
      attack: fgsm,bim,mim,deepfool_paper,cw_next,cw_least_likely
      detector: ebd,ebd_median,ebd_non_local,ebd_deflection
      pixels: float

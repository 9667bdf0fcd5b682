# @package _global_
# EBD, feature squeezing and trapdoor on CIFAR-10, with the time an image: EBD table 3.
defaults:
  - /common/ebd_study
  - _self_

study: ebd_comparison
hydra:
  sweeper:
    params:
      dataset: cifar10
      model: resnet20
      attack: fgsm,bim,mim,deepfool_paper,cw_next,cw_least_likely
      detector: ebd,feature_squeezing,trapdoor
      pixels: float,uint8

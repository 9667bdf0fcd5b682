# @package _global_
# Attacks that move in whole grey levels, float beside 8-bit: EBD section 5.2.
defaults:
  - /common/ebd_study
  - _self_

study: ebd_grid_attacks
hydra:
  sweeper:
    params:
      dataset: cifar10,imagenet
      attack: fgsm,bim,mim
      attack.eps: 4/255,8/255
      attack.step_size: 1/255
      detector: ebd
      pixels: float,uint8

# @package _global_
# Clean accuracy, and each attack's success, confidence and distortion: EBD tables 1 and 2, LHE tables II and VI.
defaults:
  - /common/ebd_study
  - _self_

study: attack_table
hydra:
  sweeper:
    params:
      detector: ebd  # the cheapest: this study is about the attacks
      pixels: uint8
    grids:
      - dataset: mnist,cifar10,imagenet
        attack: fgsm,bim,mim,deepfool_paper,cw_next,cw_least_likely
        pixels: float,uint8
      # The LHE paper's attacks and targets.
      - dataset: mnist
        model: {small: cnn, paper: resnet50}
        attack: fgsm,bim,pgd,deepfool,cw
        attack.eps: 0.3
      - dataset: cifar10
        model: {small: resnet20, paper: resnet50}
        attack: fgsm,bim,pgd,deepfool,cw
        attack.eps: 8/255
      - dataset: imagenet
        model: {small: resnet50, paper: "resnet50,resnet152,vgg19"}
        attack: fgsm,bim,pgd
        attack.eps: 4/255

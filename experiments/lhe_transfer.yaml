# @package _global_
# LHE-ResNet fitted on one model and attack, and tried on every other: LHE table V.
defaults:
  - /common/lhe_study
  - _self_

study: lhe_transfer
hydra:
  sweeper:
    params:
      dataset: {small: cifar10, paper: imagenet}
      model: &models {small: "resnet20,vgg16", paper: "resnet50,resnet152,vgg19"}
      fit_model: *models
      fit_attack: fgsm,bim,pgd
      attack: fgsm,bim,pgd
      detector: lhe_resnet

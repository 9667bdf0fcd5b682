# @package _global_
# Detecting a universal perturbation, after fitting on another one: LHE figure 6.
defaults:
  - /common/lhe_study
  - _self_

study: lhe_universal
hydra:
  sweeper:
    params:
      attack: uap
      detector: lhe_resnet
    grids:
      - scale: small
        dataset: cifar10,imagenet
      - scale: small
        dataset: cifar10
        detector: sid,esrm,fadetector
      - scale: paper
        dataset: imagenet
        model: resnet50,vgg16
        detector: lhe_resnet,sid,esrm,fadetector

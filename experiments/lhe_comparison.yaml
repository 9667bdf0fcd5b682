# @package _global_
# LHE-ResNet, SID, ESRM and FADetector, each fitted on the attack it meets: LHE tables III and IV.
defaults:
  - /common/lhe_study
  - _self_

study: lhe_comparison
hydra:
  sweeper:
    params:
      dataset: mnist,cifar10
      attack: fgsm,pgd,deepfool,cw
      detector: lhe_resnet,sid,esrm,fadetector

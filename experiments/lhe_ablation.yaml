# @package _global_
# LHE-ResNet with one part changed at a time. It reports on the validation images, so defaults may be chosen by it.
defaults:
  - /common/lhe_study
  - _self_

study: lhe_ablation
report_on: validation
hydra:
  sweeper:
    params:
      dataset: {small: cifar10, paper: "cifar10,imagenet"}
      attack: {small: deepfool, paper: "fgsm,pgd,deepfool,cw"}
      detector: lhe_resnet
    when:
      dataset=cifar10: {detector.window: 5, detector.cutoff: 8}
      dataset=imagenet: {detector.window: 27, detector.cutoff: 56}
    grids:
      - detector.equalization: none,global,local,tiled
      - detector.filter: none,ideal,gaussian,butterworth
      - detector.magnitude: false,true
      - detector.backbone: {small: "resnet20,resnet18,resnet50", paper: "resnet18,resnet34,resnet50"}
        detector.training.learning_rate: 0.001
      - {detector.equalization: none, detector.filter: none}  # raw pixels
      - {dataset: cifar10, detector.window: {small: "3,5,9", paper: "3,5,9,15,27"}}
      - {dataset: cifar10, detector.cutoff: {small: "4,8,12", paper: "2,4,8,12,16"}}
      - {scale: paper, dataset: imagenet, detector.window: "5,9,15,27,39,55"}
      - {scale: paper, dataset: imagenet, detector.cutoff: "14,28,56,84,112"}

# @package _global_
# From which size of change LHE-ResNet reaches its paper's accuracy on DeepFool and CW, and what torchattacks' own give.
defaults:
  - /common/lhe_study
  - _self_

study: lhe_size
hydra:
  sweeper:
    params:
      dataset: cifar10
      detector: lhe_resnet
      samples.evaluation: {small: 500, paper: 3000}
    grids:
      - attack: deepfool
        attack.overshoot: 0.02,1,3,7,15
        pixels: float,uint8
      - attack: torchattacks
        attack.name: CW,DeepFool
        pixels: float,uint8

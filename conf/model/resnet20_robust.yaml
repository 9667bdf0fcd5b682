# ResNet20, trained on images that one step of PGD has attacked.
defaults:
  - resnet20
  - _self_

adversary: {eps: 2/255, steps: 1, ramp: 0.3}

_target_: advsieve.detectors.LHEResNet
# LHE-ResNet without its equalisation.
defaults:
  - lhe_resnet
  - _self_

equalization: none

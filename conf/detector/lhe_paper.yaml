_target_: advsieve.detectors.LHEResNet
# The paper's front end and ResNet50.
defaults:
  - lhe_resnet
  - _self_

equalization: local
filter: butterworth
backbone: resnet50
training:
  learning_rate: 0.001

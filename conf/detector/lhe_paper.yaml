_target_: advsieve.detectors.LHEResNet
defaults: [/signature/LHEResNet@_here_, _self_]

# The paper's ResNet50.
backbone: resnet50
training:
  learning_rate: 0.001

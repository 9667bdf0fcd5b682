defaults:
  - /common/target@_here_
  - _self_

_target_: advsieve.models.VGG16
pretrained: vgg16.tv_in1k  # on ImageNet, timm's network and weights take the place of _target_

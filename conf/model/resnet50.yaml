defaults:
  - /common/target@_here_
  - _self_

_target_: advsieve.models.timm_network
architecture: resnet50
stem: small  # for images of up to 64 pixels
pretrained: resnet50.tv_in1k  # on ImageNet

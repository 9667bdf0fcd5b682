defaults:
  - /common/target@_here_
  - _self_

_target_: advsieve.models.timm_network
name: resnet18.a1_in1k  # any name that timm knows
architecture: ${.name}
stem: standard
pretrained: ${.name}  # on ImageNet

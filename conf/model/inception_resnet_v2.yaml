defaults:
  - /common/target@_here_
  - _self_

_target_: advsieve.models.timm_network
architecture: inception_resnet_v2
stem: small  # for images of up to 64 pixels
pretrained: inception_resnet_v2.tf_in1k  # on ImageNet

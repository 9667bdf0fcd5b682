defaults:
  - /common/target@_here_
  - _self_

_target_: advsieve.models.timm_network
architecture: resnetv2_152
stem: small  # for images of up to 64 pixels
pretrained: resnetv2_152x2_bit.goog_teacher_in21k_ft_in1k  # timm has none at single width

defaults:
  - /common/target@_here_
  - _self_

_target_: advsieve.models.from_file
path: null  # a whole model, from torch.export or TorchScript

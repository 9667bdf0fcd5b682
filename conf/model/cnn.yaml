defaults:
  - /common/target@_here_
  - _self_

_target_: advsieve.models.CNN

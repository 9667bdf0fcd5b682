_target_: advsieve.attacks.Mix
defaults:
  - /common/mix@_here_
  - _self_

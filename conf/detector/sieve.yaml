_target_: advsieve.detectors.Sieve
defaults:
  - /common/mix@_here_
  - _self_

use_target: true  # false reads the pixels alone, and needs no target
width: 64
examples: 60000  # pairs an epoch
training:
  optimizer: adamw
  learning_rate: 0.01
  epochs: 4
  batch_size: 24
  weight_decay: 0.02
  warmup: 0.05

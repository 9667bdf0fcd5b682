_target_: advsieve.detectors.FADetector
layer: 1.0  # from 0, the first block, to 1, or a name
code: 0.9
training:
  optimizer: adam
  learning_rate: 0.003
  epochs: 10
  batch_size: 32
  weight_decay: 0.0
  warmup: 0.05

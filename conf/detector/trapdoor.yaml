_target_: advsieve.detectors.Trapdoor
patches: 7
patch: 3
blend: 0.1
share: 0.5
training:
  optimizer: adam
  learning_rate: 0.001
  epochs: 4
  batch_size: 64
  weight_decay: 0.0
  warmup: 0.05

_target_: advsieve.detectors.SID
wavelet: sym17
dual_training:
  optimizer: adam
  learning_rate: 0.002
  epochs: 4
  batch_size: 64
  weight_decay: 0.0
  warmup: 0.05
training:
  optimizer: adam
  learning_rate: 0.01
  epochs: 30
  batch_size: 64
  weight_decay: 0.0
  warmup: 0.05

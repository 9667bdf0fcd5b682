_target_: advsieve.detectors.Trapdoor
patches: 7
patch: 3
blend: 0.1
share: 0.5
layer: 0.875  # a depth from 0 to 1, a name, or null for the paper's last hidden layer
centred: true  # the paper: false
training:
  optimizer: adam
  learning_rate: 0.001
  epochs: 4
  batch_size: 64
  weight_decay: 0.0
  warmup: 0.05

# @package _global_
defaults:
  - override /model: cnn

dataset:
  _target_: advsieve.data.MNISTSample
  name: mnist_sample
  path: null
  suggested:
    eps: 0.3
    uap_eps: 0.3
    samples: {fit: 2000, calibration: 2000, evaluation: 2000}
    training: {optimizer: adam, learning_rate: 0.01, epochs: 12, batch_size: 128, weight_decay: 0.0}
    augmentation: {shift: 2, flip: false}

# @package _global_
defaults:
  - override /model: cnn

dataset:
  _target_: advsieve.data.MNIST
  name: mnist
  path: null
  suggested:
    eps: 0.3
    uap_eps: 0.3
    samples: {fit: 2000, calibration: 2000, evaluation: 2000}
    training: {optimizer: adam, learning_rate: 0.01, epochs: 5, batch_size: 128, weight_decay: 0.0}
    augmentation: {shift: 2, flip: false}

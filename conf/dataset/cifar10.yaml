# @package _global_
defaults:
  - override /model: resnet20

dataset:
  _target_: advsieve.data.CIFAR10
  name: cifar10
  path: null
  suggested:
    eps: 8/255
    uap_eps: 10/255
    samples: {fit: 2000, calibration: 2000, evaluation: 2000}
    training: {optimizer: sgd, learning_rate: 0.01, epochs: 30, batch_size: 64, weight_decay: 0.0005}
    augmentation: {shift: 4, flip: true}

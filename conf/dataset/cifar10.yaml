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
    bit_depth: 7
    window: 5
    cutoff: 8
    backbone: resnet20
    detector_rate: 0.005
    detector_epochs: 8
    detector_batch_size: 32
    samples: {fit: 2000, calibration: 2000, evaluation: 2000}
    training: {optimizer: sgd, learning_rate: 0.01, epochs: 30, batch_size: 64, weight_decay: 0.0005}
    augmentation: {shift: 4, flip: true}
    squeezing: {bits: 6, median: null, non_local: [13, 3, 2]}

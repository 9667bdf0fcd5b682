# @package _global_
defaults:
  - override /model: resnet50

dataset:
  _target_: advsieve.data.ImageNet
  name: imagenet
  path: null
  suggested:
    eps: 4/255
    uap_eps: 10/255
    samples: {fit: 10000, calibration: 2000, evaluation: 5000}
    training: {optimizer: sgd, learning_rate: 0.1, epochs: 90, batch_size: 256, weight_decay: 0.0001}
    augmentation: {shift: 16, flip: true}

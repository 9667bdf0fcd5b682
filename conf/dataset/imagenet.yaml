# @package _global_
defaults:
  - override /model: resnet50

dataset:
  _target_: advsieve.data.ImageNet
  name: imagenet
  path: null
  labels: null  # a table of labels for a flat folder; null: one that lies in path
  columns: null  # [IMAGE,LABEL] in that table or in Parquet files; null: by their usual names
  first_label: null  # 0 or 1: the number of the first class there
  suggested:
    eps: 4/255
    uap_eps: 10/255
    samples: {fit: 10000, calibration: 2000, evaluation: 5000}
    training: {optimizer: sgd, learning_rate: 0.1, epochs: 90, batch_size: 256, weight_decay: 0.0001}
    augmentation: {shift: 16, flip: true}

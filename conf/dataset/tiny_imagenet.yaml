# @package _global_
defaults:
  - override /model: resnet20

dataset:
  _target_: advsieve.data.TinyImageNet
  name: tiny_imagenet
  path: null
  labels: null  # a table of labels for a flat folder; null: one that lies in path
  columns: null  # [IMAGE,LABEL] in that table or in Parquet files; null: by their usual names
  first_label: null  # 0 or 1: the number of the first class there
  suggested:
    eps: 8/255
    uap_eps: 10/255
    samples: {fit: 2000, calibration: 2000, evaluation: 2000}
    training: {optimizer: sgd, learning_rate: 0.01, epochs: 30, batch_size: 64, weight_decay: 0.0005}
    augmentation: {shift: 8, flip: true}

# @package _global_
defaults:
  - override /model: cnn

dataset:
  _target_: advsieve.data.MNIST
  name: mnist
  path: null
  labels: null  # a table of labels for a flat folder; null: one that lies in path
  columns: null  # [IMAGE,LABEL] in that table or in Parquet files; null: by their usual names
  first_label: null  # 0 or 1: the number of the first class there
  suggested:
    eps: 0.3
    uap_eps: 0.3
    samples: {fit: 2000, calibration: 2000, evaluation: 2000}
    training: {optimizer: adam, learning_rate: 0.01, epochs: 5, batch_size: 128, weight_decay: 0.0}
    augmentation: {shift: 2, flip: false}

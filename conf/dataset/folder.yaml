# @package _global_
defaults:
  - override /model: timm

dataset:
  _target_: advsieve.data.folder_dataset
  name: folder
  path: null
  labels: null  # a table of labels for a flat folder; null: one that lies in path
  columns: null  # [IMAGE,LABEL] in that table or in Parquet files; null: by their usual names
  first_label: null  # 0 or 1: the number of the first class there
  classes: null  # in the model's order: a list, or a text file with a name a line; null sorts the folders
  channels: null  # 1 or 3; null: 1 if all images are grey
  size: null  # the model's input; null: that of small images, and for photographs timm's, or 224
  bits: null  # how many bits of 16-bit files are in use; null: the least of 8, 10, 12, 14 and 16 that fits
  resize: null  # the shorter side before the crop to size, or squash; null: size
  train_share: null  # of a folder without splits; null: 0.4 if a model is to be trained, else 0
  split_seed: ${split_seed}
  suggested:  # of_size is a share of the model's input size
    eps: 8/255
    uap_eps: 10/255
    samples: {fit: 2000, calibration: 2000, evaluation: 2000}
    training: {optimizer: adamw, learning_rate: 0.0005, epochs: 15, batch_size: 16, weight_decay: 0.01}
    augmentation: {shift: {of_size: 0.07, least: 1}, flip: false}

shares:  # a small folder needs more than a fifth for the 39 calibration images of fpr=0.025
  fit: 0.35
  calibration: 0.35
  evaluation: 0.3

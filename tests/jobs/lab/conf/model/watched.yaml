defaults:
  - cnn
  - _self_

_target_: lab.WatchedCNN

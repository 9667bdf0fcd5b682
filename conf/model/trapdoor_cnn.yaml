# The network and the optimizer of the trapdoor authors' code.
defaults:
  - /common/target@_here_
  - _self_

_target_: advsieve.models.TrapdoorCNN
training: {optimizer: adam, learning_rate: 0.001, epochs: 20, weight_decay: 0.001}
augmentation: {shift: 0, flip: false}

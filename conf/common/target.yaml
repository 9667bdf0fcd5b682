# What every model has besides its architecture.
checkpoint: null  # safetensors or a state dict, in place of training
checkpoint_key: null  # the entry to use, where it holds several sets of weights
retrain: null  # true trains a _target_ that comes with weights of its own
mean: null  # null: that of the pretrained weights, or else of the data set
std: null
training:
  optimizer: ${dataset.suggested.training.optimizer}
  learning_rate: ${dataset.suggested.training.learning_rate}
  epochs: ${dataset.suggested.training.epochs}
  batch_size: ${dataset.suggested.training.batch_size}
  weight_decay: ${dataset.suggested.training.weight_decay}
  warmup: 0.15
adversary: null  # such as {eps: 2/255}, to train it on attacked images
augmentation:
  shift: ${dataset.suggested.augmentation.shift}
  flip: ${dataset.suggested.augmentation.flip}

_target_: advsieve.detectors.LHEResNet
equalization: local  # or tiled, global, none
window: ${dataset.suggested.window}
filter: butterworth  # or gaussian, ideal, none
cutoff: ${dataset.suggested.cutoff}
magnitude: false  # true drops the sign of the filter's output
backbone: ${dataset.suggested.backbone}  # resnet20, or a timm architecture
training:
  optimizer: adamw
  learning_rate: ${dataset.suggested.detector_rate}
  epochs: ${dataset.suggested.detector_epochs}
  batch_size: ${dataset.suggested.detector_batch_size}  # pairs of a clean and an adversarial image
  weight_decay: 0.01
  warmup: 0.1

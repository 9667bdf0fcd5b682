_target_: advsieve.attacks.TorchAttack
name: DIFGSM
eps: ${dataset.suggested.eps}
steps: 10
target: null  # next, least_likely, random or a class index
options:
  alpha: null  # the step: scaled to eps
  decay: 0.0
  resize_rate: 0.9
  diversity_prob: 0.5

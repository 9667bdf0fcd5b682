_target_: advsieve.attacks.TorchAttack
name: AutoAttack
eps: ${dataset.suggested.eps}
options:
  norm: Linf
  version: standard

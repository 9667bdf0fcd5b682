_target_: advsieve.attacks.TorchAttack
name: APGD
eps: ${dataset.suggested.eps}
steps: 100
options:
  norm: Linf
  loss: ce
  n_restarts: 1

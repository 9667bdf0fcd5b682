_target_: advsieve.attacks.TorchAttack
name: Square
eps: ${dataset.suggested.eps}
target: null  # next, least_likely, random or a class index
options:
  norm: Linf
  n_queries: 5000
  n_restarts: 1
  p_init: 0.8

_target_: advsieve.attacks.APGD
defaults: [/signature/APGD@_here_, _self_]

eps: ${dataset.suggested.eps}
options:
  norm: Linf
  loss: ce
  n_restarts: 1

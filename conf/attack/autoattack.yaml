_target_: advsieve.attacks.AutoAttack
defaults: [/signature/AutoAttack@_here_, _self_]

eps: ${dataset.suggested.eps}
options:
  norm: Linf
  version: standard

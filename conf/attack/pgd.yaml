_target_: advsieve.attacks.PGD
defaults: [/signature/PGD@_here_, _self_]

eps: ${dataset.suggested.eps}

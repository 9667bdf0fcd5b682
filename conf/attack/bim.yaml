_target_: advsieve.attacks.BIM
defaults: [/signature/BIM@_here_, _self_]

eps: ${dataset.suggested.eps}

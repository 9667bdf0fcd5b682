_target_: advsieve.attacks.MIM
defaults: [/signature/MIM@_here_, _self_]

eps: ${dataset.suggested.eps}

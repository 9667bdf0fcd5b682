_target_: advsieve.attacks.LowFrequency
defaults: [/signature/LowFrequency@_here_, _self_]

eps: ${dataset.suggested.eps}

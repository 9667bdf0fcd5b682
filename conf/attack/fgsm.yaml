_target_: advsieve.attacks.FGSM
defaults: [/signature/FGSM@_here_, _self_]

eps: ${dataset.suggested.eps}

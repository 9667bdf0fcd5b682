_target_: advsieve.attacks.JPEGAware
defaults: [/signature/JPEGAware@_here_, _self_]

eps: ${dataset.suggested.eps}

_target_: advsieve.attacks.Adaptive
defaults: [/signature/Adaptive@_here_, _self_]

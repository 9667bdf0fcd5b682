_target_: advsieve.attacks.Mix
defaults: [/signature/Mix@_here_, _self_]

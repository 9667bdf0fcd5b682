_target_: advsieve.attacks.Patch
defaults: [/signature/Patch@_here_, _self_]

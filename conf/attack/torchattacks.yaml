_target_: advsieve.attacks.TorchAttack
defaults: [/signature/TorchAttack@_here_, _self_]

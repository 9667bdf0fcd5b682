_target_: advsieve.attacks.SparseFool
defaults: [/signature/SparseFool@_here_, _self_]

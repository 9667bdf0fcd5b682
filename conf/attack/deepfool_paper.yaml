_target_: advsieve.attacks.DeepFool
defaults: [/signature/DeepFool@_here_, _self_]

candidates: 10

_target_: advsieve.attacks.CarliniWagner
defaults: [/signature/CarliniWagner@_here_, _self_]

_target_: advsieve.detectors.MagNet
defaults: [/signature/MagNet@_here_, _self_]

_target_: advsieve.detectors.LHEResNet
defaults: [/signature/LHEResNet@_here_, _self_]

_target_: advsieve.detectors.BEYOND
defaults: [/signature/BEYOND@_here_, _self_]

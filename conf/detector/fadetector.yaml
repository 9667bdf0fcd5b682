_target_: advsieve.detectors.FADetector
defaults: [/signature/FADetector@_here_, _self_]

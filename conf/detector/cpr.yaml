_target_: advsieve.detectors.CPR
defaults: [/signature/CPR@_here_, _self_]

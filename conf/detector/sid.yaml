_target_: advsieve.detectors.SID
defaults: [/signature/SID@_here_, _self_]

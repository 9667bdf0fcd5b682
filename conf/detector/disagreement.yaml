_target_: advsieve.detectors.Disagreement
defaults: [/signature/Disagreement@_here_, _self_]

_target_: advsieve.detectors.RobustSieve
defaults: [/signature/RobustSieve@_here_, _self_]

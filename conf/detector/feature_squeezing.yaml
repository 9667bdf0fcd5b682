_target_: advsieve.detectors.FeatureSqueezing
defaults: [/signature/FeatureSqueezing@_here_, _self_]

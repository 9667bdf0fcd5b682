_target_: advsieve.detectors.Mahalanobis
defaults: [/signature/Mahalanobis@_here_, _self_]

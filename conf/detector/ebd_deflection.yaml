_target_: advsieve.detectors.DeflectionEBD
defaults: [/signature/DeflectionEBD@_here_, _self_]

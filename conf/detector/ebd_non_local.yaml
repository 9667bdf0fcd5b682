_target_: advsieve.detectors.NonLocalEBD
defaults: [/signature/NonLocalEBD@_here_, _self_]

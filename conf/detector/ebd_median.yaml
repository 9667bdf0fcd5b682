_target_: advsieve.detectors.MedianEBD
defaults: [/signature/MedianEBD@_here_, _self_]

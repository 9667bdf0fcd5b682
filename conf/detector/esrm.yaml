_target_: advsieve.detectors.ESRM
defaults: [/signature/ESRM@_here_, _self_]

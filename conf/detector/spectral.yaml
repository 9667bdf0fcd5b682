_target_: advsieve.detectors.SpectralDefense
defaults: [/signature/SpectralDefense@_here_, _self_]

_target_: advsieve.detectors.Trapdoor
defaults: [/signature/Trapdoor@_here_, _self_]

_target_: advsieve.detectors.Sieve
defaults: [/signature/Sieve@_here_, _self_]

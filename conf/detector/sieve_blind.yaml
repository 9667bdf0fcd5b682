_target_: advsieve.detectors.Sieve
defaults: [/signature/Sieve@_here_, _self_]

# For users who have only images: it never reads a target, and learns from synthetic perturbations alone.
use_target: false
second_network: null

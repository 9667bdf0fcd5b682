_target_: advsieve.detectors.Sieve
# For users who have only images: it never reads a target, and learns from made-up changes alone.
defaults:
  - sieve
  - _self_

use_target: false

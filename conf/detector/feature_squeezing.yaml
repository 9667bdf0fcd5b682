_target_: advsieve.detectors.FeatureSqueezing
bits: ${dataset.suggested.squeezing.bits}  # null leaves a squeezer out
median: 2
non_local: ${dataset.suggested.squeezing.non_local}  # search window, patch, strength

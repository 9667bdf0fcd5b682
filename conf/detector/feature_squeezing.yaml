_target_: advsieve.detectors.FeatureSqueezing
bits: ${dataset.suggested.squeezing.bits}  # null leaves a squeezer out
median: ${dataset.suggested.squeezing.median}
non_local: ${dataset.suggested.squeezing.non_local}  # search window, patch, strength

_target_: advsieve.detectors.MaxSoftmax

_target_: advsieve.detectors.Mahalanobis
layers: 9  # at most this many, or a list of names

_target_: advsieve.detectors.SpectralDefense
logarithm: false

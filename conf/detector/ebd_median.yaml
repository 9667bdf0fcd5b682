_target_: advsieve.detectors.MedianEBD
window: 2

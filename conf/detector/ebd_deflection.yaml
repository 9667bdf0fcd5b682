_target_: advsieve.detectors.DeflectionEBD
deflections: 200
window: 10
sigma: 0.04

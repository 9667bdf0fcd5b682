_target_: advsieve.detectors.NonLocalEBD
search: 11
patch: 3
strength: 25  # in grey levels

_target_: advsieve.detectors.EBD
bit_depth: ${bit_depth}

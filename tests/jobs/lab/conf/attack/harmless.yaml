_target_: lab.Harmless
crashes: false

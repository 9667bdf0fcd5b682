_target_: lab.WatchedPGD
eps: 0.3
steps: 5

_target_: benchmarks.lhe_features.LHEFeatures
window: 5
cutoff: 8

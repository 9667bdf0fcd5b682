# @package _global_
# Single methods of the adaptive attack against the detectors, by L-infinity budget. They bound evasion from below.
defaults:
  - /common/study
  - _self_

study: adaptive_methods
hydra:
  sweeper:
    params:
      dataset: cifar10
      model: resnet20
      attack: adaptive
      attack.eps: 1/255,2/255,4/255,8/255
      samples.evaluation: {small: 100, paper: 1000}
    grids:
      - attack.method: orthogonal,selective
        detector: feature_squeezing,spectral,mahalanobis,fadetector,sid,trapdoor,lhe_resnet,high_pass_resnet,sieve
      - attack.method: queries  # these have no gradient
        detector: ebd,espam,esrm,multilid

# @package _global_
# Every detector against the papers' attacks on CIFAR-10, as 8-bit images, and against an attacker who knows it.
# A detector that learns from attacks is fitted on the one that it meets; sieve is fitted once.
defaults:
  - /common/study
  - _self_

study: leaderboard
hydra:
  sweeper:
    params:
      dataset: cifar10
      model: resnet20
      detector: ebd,feature_squeezing,spectral,espam,esrm,mahalanobis,multilid,fadetector,sid,trapdoor,lhe_resnet,high_pass_resnet,sieve
    grids:
      - attack: fgsm,bim,mim,pgd,deepfool,cw
      - attack: adaptive
        attack.eps: 1/255,2/255,4/255,8/255
        samples.evaluation: {small: 100, paper: 1000}
      - attack: adaptive  # the other form, for the detectors that have a gradient
        attack.method: selective
        attack.eps: 1/255,2/255,4/255,8/255
        samples.evaluation: {small: 100, paper: 1000}
        detector: feature_squeezing,spectral,mahalanobis,fadetector,sid,trapdoor,lhe_resnet,high_pass_resnet,sieve

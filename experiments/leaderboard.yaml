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
      detector: ebd,max_softmax,feature_squeezing,spectral,espam,esrm,mahalanobis,multilid,fadetector,sid,trapdoor,lhe_resnet,high_pass_resnet,sieve
    grids:
      - attack: fgsm,bim,mim,pgd,deepfool,cw
      - attack: adaptive  # the ensemble, which also finds the smallest evasions
        attack.norm: l2
        attack.budget_images: 1000
        attack.check_images: {small: 4, paper: 8}
        fit_attack: cw  # changes as small as those that it will meet
        samples.evaluation: {small: 100, paper: 1000}

# @package _global_
# Every detector against the papers' attacks on CIFAR-10, as 8-bit images. Each is fitted on the attack it meets.
study: leaderboard
samples:
  evaluation: 1000
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: cifar10
      detector: ebd,feature_squeezing,spectral,espam,esrm,mahalanobis,multilid,fadetector,sid,trapdoor,lhe_resnet
      attack: fgsm,bim,mim,pgd,deepfool,cw

# @package _global_
# Every detector against the papers' attacks on CIFAR-10, as 8-bit images, and against an attacker who knows it.
# A detector that learns from attacks is fitted on the one that it meets; the sieves are fitted once.
defaults:
  - /common/study
  - _self_

study: leaderboard
hydra:
  sweeper:
    params:
      dataset: cifar10
      model: resnet20
      detector: ebd,max_softmax,feature_squeezing,magnet,cpr,beyond,disagreement,spectral,espam,esrm,mahalanobis,multilid,fadetector,sid,trapdoor,lhe_resnet,high_pass_resnet,sieve,sieve_robust
    grids:
      - attack: fgsm,bim,mim,pgd,deepfool,cw
      - &ensemble  # at a budget small enough to tell detectors apart
        attack: adaptive
        detector: ebd,max_softmax,feature_squeezing,magnet,cpr,beyond,disagreement,spectral,espam,esrm,mahalanobis,multilid,fadetector,sid,trapdoor,lhe_resnet,high_pass_resnet,sieve
        attack.eps: 1/255
        attack.budget_images: {small: 0, paper: 1000}
        attack.check_images: {small: 4, paper: 8}
        fit_attack: pgd
        fit_attack.eps: 1/255  # changes as small as those that it will meet
        samples.evaluation: {small: 100, paper: 1000}
      - <<: *ensemble  # the leader, on more images
        detector: sieve_robust
        samples.evaluation: {small: 500, paper: 1000}
      - attack: adaptive  # how much larger the smallest evasions are than the smallest attacks
        detector: ebd,max_softmax,spectral,lhe_resnet,high_pass_resnet
        attack.norm: l2
        attack.budget_images: 1000
        attack.check_images: {small: 4, paper: 8}
        fit_attack: cw
        samples.evaluation: {small: 100, paper: 1000}
    when:
      detector=cpr:  # the paper's budget is for an adversarially trained target
        detector.eps: 0.0002
        detector.steps: 2
      detector=beyond:
        detector.views: {small: 3, paper: 50}
        detector.precision: bfloat16

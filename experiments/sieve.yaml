# @package _global_
# Sieve against small and large attacks, attacks pushed past the boundary or saved as JPEG, and harmless edits.
# The uploads study measures it on ImageNet.
defaults:
  - /common/study
  - _self_

study: sieve
controls: none
hydra:
  sweeper:
    params:
      detector: sieve
    when:
      dataset=cifar10:  # the last third of the evaluation images, which played no part in any choice
        seed: 0,1,2
        skip_evaluation: {small: 2000}
    grids:
      - dataset: cifar10
        attack: fgsm,bim,mim
        attack.eps: 0.01,0.03
      - {dataset: cifar10, attack: pgd, attack.eps: 0.01}
      - {dataset: cifar10, attack: pgd, attack.eps: 0.03, controls: all}
      - {dataset: cifar10, attack: pgd, upload.format: jpeg}
      - {dataset: cifar10, attack: "jpeg,low_frequency"}
      - {dataset: cifar10, attack: jpeg, attack.quality: 90, attack.attack._target_: advsieve.attacks.PGD}
      - dataset: cifar10
        attack: deepfool,cw
        attack.margin: {small: "0,2", paper: "0,2,10"}
      - {dataset: mnist, attack: "fgsm,bim,mim,deepfool,cw"}
      - {dataset: mnist, attack: pgd, controls: all}

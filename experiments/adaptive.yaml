# @package _global_
# Why the adaptive attack is an ensemble: one method alone does worse than plain PGD against the top softmax.
defaults:
  - /common/study
  - _self_

study: adaptive
hydra:
  sweeper:
    params:
      dataset: cifar10
      model: resnet20
      detector: max_softmax
      attack.eps: 2/255
      samples.evaluation: {small: 100, paper: 1000}
    grids:
      - attack: pgd
      - attack: adaptive
        attack.method: orthogonal,ensemble
        attack.check_images: {small: 4, paper: 8}

# @package _global_
# Sieve against families of attacks that it was not fitted on.
defaults:
  - /common/study
  - _self_

study: sieve_unseen
controls: none
hydra:
  sweeper:
    params:
      dataset: cifar10
      detector: sieve
      samples.evaluation: {small: 200, paper: 2000}
      skip_evaluation: {small: 2000}
      seed: 0,1,2
    grids:
      - attack: pgd_l2,sparsefool,low_frequency,square,uap
      - {attack: difgsm, source_model: {small: cnn, paper: vgg16}, source_model.training.epochs: {small: 6}}

# @package _global_
# Trapdoors as their authors built them: their kind of network, their layer and their score.
defaults:
  - /common/study
  - _self_

study: trapdoor
pixels: float
hydra:
  sweeper:
    params:
      dataset: cifar10
      model: trapdoor_cnn
      model.training.epochs: {small: 2, paper: 20}
      detector: trapdoor
      detector.layer: signature
      detector.centred: false
      detector.training.epochs: {small: 6, paper: 20}
      attack: fgsm,bim,deepfool_paper,cw_next
      attack.eps: 0.03
      samples.evaluation: {small: 500, paper: 3000}

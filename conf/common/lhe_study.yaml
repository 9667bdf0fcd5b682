# @package _global_
# The targets and the detector of Yin et al. The paper's attack settings are not known, so ours apply.
defaults:
  - /common/study
  - _self_

hydra:
  sweeper:
    when:
      dataset=mnist:
        model: {small: cnn, paper: resnet50}
      dataset=cifar10:
        model: {small: resnet20, paper: resnet50}
      dataset=imagenet:
        model: resnet50
        detector.backbone: {small: resnet18}
      detector=lhe_resnet:
        detector.equalization: local
        detector.filter: butterworth
        detector.magnitude: false
        detector.backbone: {paper: resnet50}
        detector.training.learning_rate: {paper: 0.001}

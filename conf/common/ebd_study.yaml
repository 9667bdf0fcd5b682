# @package _global_
# The targets and budgets of Ryu and Choi.
defaults:
  - /common/study
  - _self_

hydra:
  sweeper:
    when:
      dataset=mnist:
        model: cnn
        attack.eps: 0.1,0.3
      dataset=cifar10:
        model: resnet20,vgg16
        attack.eps: 0.01,0.03
      dataset=imagenet:
        model: {small: resnet50, paper: "resnet152v2,inception_resnet_v2"}
        attack.eps: 0.01,0.03
        samples.evaluation: {small: 40}

# @package _global_
# What every study has. Sizes are set here so that studies share their cached attacks and detectors.
hydra:
  mode: MULTIRUN
  sweeper:
    when:
      dataset=mnist:
        samples.evaluation: {small: 1000, paper: 3000}
      dataset=cifar10:
        samples.evaluation: {small: 1000, paper: 3000}
        model.training.epochs: {small: 10}
      model=vgg16:
        samples.evaluation: {small: 500}

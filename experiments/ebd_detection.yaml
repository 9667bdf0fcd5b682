# @package _global_
# EBD's thresholds and detection rates by bit depth, float beside 8-bit: its figure 4.
# Every job also gives its detection rate at 5% false positives.
defaults:
  - /common/ebd_study
  - _self_

study: ebd_detection
hydra:
  sweeper:
    params:
      detector: ebd
      pixels: float
      bit_depth: 5,6,7
      fpr: 0.025
      calibrate_on: unseen
    grids:
      - dataset: mnist,cifar10,imagenet
        attack: fgsm,bim,mim,deepfool_paper,cw_next,cw_least_likely
        pixels: float,uint8
      # Matched budgets: float attacks at the whole grey levels that the 8-bit ones can use.
      - dataset: mnist
        attack: fgsm,bim,mim
        attack.eps: 25/255,76/255
      - dataset: cifar10
        attack: fgsm,bim,mim
        attack.eps: 2/255,7/255
      - dataset: imagenet
        attack: fgsm,bim,mim
        attack.eps: 2/255,7/255
      # The paper's thresholds, which come from the training split.
      - dataset: mnist
        attack: fgsm
        attack.eps: 0.1
        fpr: 0.025,0.05
        calibrate_on: train
        samples.calibration: 60000
      - dataset: cifar10
        model: resnet20
        attack: fgsm
        attack.eps: 0.01
        fpr: 0.025,0.05
        calibrate_on: train
        samples.calibration: 50000
      - scale: paper
        dataset: imagenet
        attack: fgsm
        attack.eps: 0.01
        fpr: 0.025,0.05
        calibrate_on: train
        samples.calibration: 10000

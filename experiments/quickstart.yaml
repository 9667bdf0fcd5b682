# @package _global_
# Both papers' detectors against PGD on the embedded digits, with float and with 8-bit pixels.
study: quickstart
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      detector: ebd,lhe_resnet
      pixels: float,uint8

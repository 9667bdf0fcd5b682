_target_: advsieve.attacks.TorchAttack
name: OnePixel
steps: 10
target: null  # next, least_likely, random or a class index
options:
  pixels: 1
  popsize: 100

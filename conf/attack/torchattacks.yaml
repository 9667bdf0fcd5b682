_target_: advsieve.attacks.TorchAttack
name: PGD  # any attack class of torchattacks
eps: null  # in that attack's own norm; null keeps its default
steps: null
target: null  # next, least_likely, random or a class index
options: {}  # its other arguments: +attack.options.decay=0.9

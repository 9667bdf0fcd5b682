_target_: advsieve.attacks.TorchAttack
name: PGDL2
eps: 0.5  # in L2
steps: 10
target: null  # next, least_likely, random or a class index

_target_: advsieve.attacks.FGSM
eps: ${dataset.suggested.eps}
target: null  # next, least_likely, random or a class index
precision: float32

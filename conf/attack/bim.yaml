_target_: advsieve.attacks.BIM
eps: ${dataset.suggested.eps}
steps: 10
step_size: null  # eps / steps
target: null  # next, least_likely, random or a class index

_target_: advsieve.attacks.Adaptive
eps: ${dataset.suggested.eps}
steps: 100
method: orthogonal  # or selective, queries, random

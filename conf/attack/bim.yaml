_target_: advsieve.attacks.BIM
eps: ${dataset.suggested.eps}
steps: 10
step_size: null  # eps / steps
target: null  # next, least_likely, random or a class index
precision: auto  # of the gradients: float32, bfloat16, or auto for bfloat16 where the CPU has it

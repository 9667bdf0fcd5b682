_target_: advsieve.attacks.PGD
eps: ${dataset.suggested.eps}
steps: 10
step_size: null  # 2.5 eps / steps
target: null  # next, least_likely, random or a class index
precision: auto  # of the gradients: float32, bfloat16, or auto for bfloat16 where the CPU has it

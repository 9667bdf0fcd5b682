_target_: advsieve.attacks.LowFrequency
eps: ${dataset.suggested.eps}
band: 0.25  # the share of each side's frequencies
steps: 20
step_size: null  # 5 eps / steps
target: null  # next, least_likely, random or a class index
precision: auto  # of the gradients: float32, bfloat16, or auto for bfloat16 where the CPU has it

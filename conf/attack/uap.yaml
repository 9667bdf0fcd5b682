_target_: advsieve.attacks.UAP
eps: ${dataset.suggested.uap_eps}
steps: 300
batch: 32
passes: 20  # the most passes over the fit images
loss_cap: 9.0
precision: auto  # of the gradients: float32, bfloat16, or auto for bfloat16 where the CPU has it

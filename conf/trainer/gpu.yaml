accelerator: gpu
devices: 1
precision: auto  # of training: 32-true, bf16-mixed, or auto for bf16-mixed where the hardware has it

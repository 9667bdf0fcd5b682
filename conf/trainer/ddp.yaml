accelerator: auto
devices: all  # every GPU, or two CPU processes where there is none
precision: auto  # of training: 32-true, bf16-mixed, or auto for bf16-mixed where the hardware has it

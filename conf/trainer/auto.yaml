accelerator: auto
devices: auto  # every GPU, one GPU a job in a parallel sweep, or else one CPU process
precision: auto  # of training: 32-true, bf16-mixed, or auto for bf16-mixed where the hardware has it

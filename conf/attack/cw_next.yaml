_target_: advsieve.attacks.CarliniWagner
target: next
margin: 0.0  # how far past the boundary to push, in logits
search: warm
searches: 7
steps: 4  # for each value of c
initial_c: null  # estimated for each image
learning_rate: null  # estimated for each image
tanh_scale: 0.5
precision: auto  # of the gradients: float32, bfloat16, or auto for bfloat16 where the CPU has it

_target_: advsieve.attacks.CarliniWagner
# Carlini's own defaults: up to 90,000 steps an image.
target: null  # next, least_likely, random or a class index
margin: 0.0  # how far past the boundary to push, in logits
search: restart
searches: 9
steps: 10000  # for each value of c
initial_c: 0.001
learning_rate: 0.01
tanh_scale: 0.999999
precision: float32

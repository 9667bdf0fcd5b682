_target_: advsieve.attacks.CarliniWagner
defaults: [/signature/CarliniWagner@_here_, _self_]

# Carlini's own defaults: up to 90,000 steps an image.
search: restart
searches: 9
steps: 10000
initial_c: 0.001
learning_rate: 0.01
tanh_scale: 0.999999
precision: float32

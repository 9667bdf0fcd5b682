_target_: advsieve.attacks.DeepFool
candidates: 10  # the image's own class included
steps: 50
overshoot: 0.02
margin: 0.0  # how far past the boundary to push, in logits

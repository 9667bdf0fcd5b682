_target_: advsieve.attacks.SparseFool
steps: 50
reach: 3.0  # the paper's lambda

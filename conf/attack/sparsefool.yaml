_target_: advsieve.attacks.TorchAttack
name: SparseFool  # least L1, by changing few values
steps: 10

_target_: advsieve.detectors.RobustSieve
defaults: [/signature/RobustSieve@_here_, _self_]

# For GPUs: about 400 times the arithmetic of sieve_robust's training.
network: convnext_tiny.fb_in22k_ft_in1k
side: 128
adversary: {steps: 3, ramp: 0.1}
robust_training: {learning_rate: 0.0005, epochs: 30, batch_size: 256}

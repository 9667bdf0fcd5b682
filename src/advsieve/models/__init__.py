"""Network architectures, and the target: normalisation and a network, taking [0, 1] images."""

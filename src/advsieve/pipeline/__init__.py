"""From a config to a result: the stages, their cache, the processes that run them, and sweeps."""

"""Hydra and OmegaConf end here: composing and checking configs and studies, to give plans."""

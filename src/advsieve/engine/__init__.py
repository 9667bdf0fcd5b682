"""One plan: the job and its stages. Nothing here knows Hydra, MLflow or a detector by name."""

"""Screening image files with a bundle. Nothing here imports Hydra, Lightning or MLflow."""

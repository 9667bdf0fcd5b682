"""Logging a bundle to a run as an MLflow model."""

import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc

from advsieve.bundle import copy_bundle
from advsieve.tracking.store import Run

ARTIFACT = "detector"
LOADER = "advsieve.reporting.pyfunc"
# MLflow lets a caller override only those keys that the model was saved with.
OPTIONS = {"allow": [], "device": "cpu"}


def save_model(bundle: Path, folder: Path) -> None:
    """Write `bundle` as an MLflow model to the new `folder`."""
    with tempfile.TemporaryDirectory() as temporary:
        copy = Path(temporary, "bundle")
        copy_bundle(bundle, copy)
        mlflow.pyfunc.save_model(
            folder,
            loader_module=LOADER,
            data_path=str(copy),
            model_config=OPTIONS,
            pip_requirements=[f"advsieve=={version('advsieve')}"],
        )


def log_bundle(run: Run, bundle: Path) -> str:
    """Attach `bundle` to `run` as a model, and return its URI."""
    with tempfile.TemporaryDirectory() as temporary:
        model = Path(temporary, "model")
        save_model(bundle, model)
        run.client.log_artifacts(run.id, str(model), ARTIFACT)
    return f"runs:/{run.id}/{ARTIFACT}"

"""A bundle as an MLflow model. MLflow loads it through this module, so nothing is pickled."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from advsieve.bundle import CalibratedDetector, copy_bundle, load_detector
from advsieve.errors import require
from advsieve.tracking.store import Run

ARTIFACT = "detector"
# MLflow lets a caller override only those keys that the model was saved with.
OPTIONS = {"allow": [], "device": "cpu"}


@dataclass(frozen=True)
class Model:
    detector: CalibratedDetector

    def predict(self, images: ArrayLike, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Take an array N x C x H x W of grey levels or of floats in [0, 1]."""
        array = np.asarray(images)
        # JSON carries no types, so a served model gets its grey levels as int64.
        if array.dtype.kind in "iu" and ((array >= 0) & (array <= 255)).all():
            array = array.astype(np.uint8)
        require(
            array.dtype == np.uint8 or array.dtype.kind == "f",
            "images must be an array of grey levels from 0 to 255, or of floats in [0, 1].",
        )
        scores = self.detector.score(torch.from_numpy(array.copy())).numpy()
        return pd.DataFrame({"score": scores, "flagged": scores > self.detector.threshold})


def _load_pyfunc(bundle: str, model_config: Mapping[str, Any] | None = None) -> Model:
    return Model(load_detector(bundle, **(model_config or {})))


def log_bundle(run: Run, bundle: Path) -> str:
    """Attach `bundle` to `run` as a model, and return its URI."""
    with tempfile.TemporaryDirectory() as temporary:
        copy, model = Path(temporary, "bundle"), Path(temporary, "model")
        copy_bundle(bundle, copy)
        mlflow.pyfunc.save_model(
            model,
            loader_module=__name__,
            data_path=str(copy),
            model_config=OPTIONS,
            pip_requirements=[f"advsieve=={version('advsieve')}"],
        )
        run.client.log_artifacts(run.id, str(model), ARTIFACT)
    return f"runs:/{run.id}/{ARTIFACT}"

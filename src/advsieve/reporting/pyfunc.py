"""A bundle as an MLflow model. Stored models name this module as their loader, so nothing is pickled."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from advsieve.bundle import CalibratedDetector, load_detector
from advsieve.errors import require
from advsieve.scan.files import Unreadable
from advsieve.scan.output import record
from advsieve.scan.scoring import scan_batches

FILE_COLUMNS = ["score", "flagged", "verdict", "marks", "kind", "threshold", "reading", "reason", "error"]
FILE_TYPES = (bytes, bytearray, str)


def content_of(file: object) -> bytes | Unreadable:
    """Text is base64 and never a path: a request must not name a file of the server's."""
    if isinstance(file, bytes | bytearray):
        return bytes(file)
    try:
        return base64.b64decode("".join(file.split()), validate=True)  # type: ignore[attr-defined]
    except (ValueError, AttributeError):
        return Unreadable("", "It is neither the bytes of a file nor those bytes in base64.")


@dataclass(frozen=True)
class Model:
    """What `mlflow.pyfunc.load_model` wraps, for the `detector` of a bundle."""

    detector: CalibratedDetector

    def predict(self, images: Any, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Return a row for each image.

        Args:
            images: encoded files, as bytes or base64, alone or in a list or a single column. Or an array
                N x C x H x W, of grey levels or of floats in [0, 1].
            params: MLflow's, and unused.
        """
        if isinstance(images, FILE_TYPES):
            return self.screen([images])
        # As objects, because NumPy's own type for bytes drops the zeros that a file may end in.
        is_list = isinstance(images, list | tuple) and any(isinstance(each, FILE_TYPES) for each in images)
        array = np.asarray(images, object if is_list else None)
        if array.dtype.kind not in "OU":
            return self.score(array)
        require(array.shape[1:] in ((), (1,)), "Encoded files must come as a list, or as a single column.")
        return self.screen(array.ravel().tolist())

    def screen(self, files: list[object]) -> pd.DataFrame:
        """Give encoded `files` the verdicts that `advsieve scan` would."""
        batches = scan_batches(self.detector, map(content_of, files))
        records = (record(finding) for batch in batches for finding in batch)
        # As objects, so that what is absent is served as null, and not as NaN, which is not JSON.
        rows = [[each.get(name) for name in FILE_COLUMNS] for each in records]
        return pd.DataFrame(rows, columns=FILE_COLUMNS, dtype=object)

    def score(self, array: NDArray[Any]) -> pd.DataFrame:
        """Score and flag an `array` of model inputs."""
        # JSON carries no types, so a served model gets its grey levels as int64.
        if array.dtype.kind in "iu" and ((array >= 0) & (array <= 255)).all():
            array = array.astype(np.uint8)
        require(
            array.dtype == np.uint8 or array.dtype.kind == "f",
            "images must be a list of encoded files, or an array of grey levels from 0 to 255 or of floats "
            "in [0, 1].",
        )
        scores = self.detector.score(torch.from_numpy(array.copy())).numpy()
        return pd.DataFrame({"score": scores, "flagged": scores > self.detector.threshold})


def _load_pyfunc(bundle: str, model_config: Mapping[str, Any] | None = None) -> Model:
    return Model(load_detector(bundle, **(model_config or {})))

"""What an attack did to each source image."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from advsieve.evaluation.calibration import Scores
from advsieve.memory import batch_size
from advsieve.pixels import as_float


@dataclass(frozen=True)
class Outcomes:
    """One row a source image. An image that the target already got wrong is not attacked."""

    label: NDArray[np.int64]
    predicted: NDArray[np.int64]
    confidence: Scores
    attacked: NDArray[np.bool_]
    success: NDArray[np.bool_]
    l0: Scores
    l2: Scores
    linf: Scores


def distortion(clean: Tensor, adversarial: Tensor) -> dict[str, Tensor]:
    """Return each image's number of changed values, and the L2 and L-infinity norms in units of [0, 1]."""
    norms, size = [], batch_size(clean)  # A batch's float64 copies stay in the cache, and a shard's do not.
    for before, after in zip(clean.split(size), adversarial.split(size), strict=True):
        change = as_float(after).double().sub_(as_float(before)).flatten(1).abs_()
        norms.append(torch.stack([change.sign().sum(1), change.norm(dim=1), change.amax(1)]))
    return dict(zip(("l0", "l2", "linf"), torch.cat(norms, 1), strict=True))

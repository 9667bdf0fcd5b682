"""What an attack did to each source image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from advsieve.evaluation.calibration import Scores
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
    change = (as_float(adversarial).double() - as_float(clean).double()).flatten(1)
    return {"l0": change.count_nonzero(1).double(), "l2": change.norm(dim=1), "linf": change.abs().amax(1)}

"""The difference between two detectors that were tried on the same source images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from advsieve.evaluation.calibration import Scores, calibrate
from advsieve.evaluation.rates import TAIL, UNMEASURABLE, Rate, resampled_thresholds

DRAWS = 1000


@dataclass(frozen=True)
class Trial:
    """One detector against one attack. `attacked` and `success` have a row for each source image."""

    calibration: Scores
    attacked: Scores
    success: NDArray[np.bool_]

    def detection_rate(self, fpr: float) -> float:
        return float((self.attacked[self.success] > calibrate(self.calibration, fpr)).mean())

    def resampled(self, fpr: float, weights: Scores, generator: np.random.Generator) -> tuple[Scores, Scores]:
        """Return the weight of the flagged attacks and of all that worked, under each row of `weights`."""
        thresholds = generator.choice(resampled_thresholds(self.calibration, fpr), DRAWS)
        counted = weights[:, self.success]
        return (counted * (self.attacked[self.success] > thresholds[:, None])).sum(1), counted.sum(1)


def paired_difference(pairs: Sequence[tuple[Trial, Trial]], fpr: float) -> Rate:
    """Return the first detection rate less the second, as the mean over `pairs`, one for each seed.

    An image has one random weight in all trials, so what makes it hard for both detectors cancels. As
    in `resampled_rates`, one more image on which they disagree keeps the interval open.
    """
    pairs = [pair for pair in pairs if all(trial.success.any() for trial in pair)]
    if not pairs:
        return UNMEASURABLE
    generator = np.random.default_rng(3)
    weights = generator.exponential(size=(DRAWS, len(pairs[0][0].success)))
    extra, lows, highs = generator.exponential(size=DRAWS), [], []
    for pair in pairs:
        (hits, total), (rival_hits, rival_total) = (
            trial.resampled(fpr, weights, generator) for trial in pair
        )
        lows.append(hits / (total + extra) - (rival_hits + extra) / (rival_total + extra))
        highs.append((hits + extra) / (total + extra) - rival_hits / (rival_total + extra))
    value = float(np.mean([one.detection_rate(fpr) - other.detection_rate(fpr) for one, other in pairs]))
    low, high = np.quantile(np.mean(lows, 0), TAIL), np.quantile(np.mean(highs, 0), 1 - TAIL)
    images = min(int(trial.success.sum()) for pair in pairs for trial in pair)
    return Rate(value, min(float(low), value), max(float(high), value), None, images)

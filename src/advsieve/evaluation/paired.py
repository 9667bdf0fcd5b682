"""The difference between two detectors that were tried on the same source images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from advsieve.evaluation.calibration import Scores, calibrate
from advsieve.evaluation.rates import UNMEASURABLE, Rate, Threshold, quantile_bounds

DRAWS = 1000


@dataclass(frozen=True, eq=False)
class JobScores:
    """One detector's scores against one attack. All but `calibration` have a row for each source image."""

    calibration: Scores
    clean: Scores
    attacked: Scores
    success: NDArray[np.bool_]

    @property
    def adversarial(self) -> Scores:
        """The scores of the attacks that worked: the only ones that count."""
        return self.attacked[self.success]

    def detection_rate(self, fpr: float) -> float:
        return float((self.adversarial > calibrate(self.calibration, fpr)).mean())

    def resampled(self, fpr: float, weights: Scores, extra: Scores, draws: NDArray[np.int64]) -> Scores:
        """Return the lowest and highest detection rate under each row of `weights`, at a drawn threshold."""
        threshold, counted = Threshold(self.calibration, fpr, self.clean), weights[:, self.success]
        fewest, most = (
            (counted * (self.adversarial > thresholds[draws, None])).sum(1)
            for thresholds in (threshold.above, threshold.below)
        )
        return np.asarray(np.stack([fewest, most + extra]) / (counted.sum(1) + extra))


def paired_difference(pairs: Sequence[tuple[JobScores, JobScores]], fpr: float) -> Rate:
    """Return the first detection rate less the second, as the mean over `pairs`, one for each seed.

    An image has one random weight in all jobs, so what makes it hard for both detectors cancels. As
    in `resampled_rates`, one more image on which they disagree keeps the interval open.
    """
    pairs = [pair for pair in pairs if all(scores.success.any() for scores in pair)]
    if not pairs:
        return UNMEASURABLE
    generator = np.random.default_rng(3)
    weights = generator.exponential(size=(DRAWS, len(pairs[0][0].success)))
    extra, lows, highs = generator.exponential(size=DRAWS), [], []
    # Seeds share their clean images too, so a detector's thresholds move together in all of them.
    draws = generator.permutation(2 * DRAWS).reshape(2, DRAWS)
    for pair in pairs:
        (low, high), (rival_low, rival_high) = (
            scores.resampled(fpr, weights, extra, own) for scores, own in zip(pair, draws, strict=True)
        )
        lows.append(low - rival_high)
        highs.append(high - rival_low)
    value = float(np.mean([one.detection_rate(fpr) - other.detection_rate(fpr) for one, other in pairs]))
    low, high = quantile_bounds(np.mean(lows, 0), np.mean(highs, 0))
    images = min(int(scores.success.sum()) for pair in pairs for scores in pair)
    return Rate(value, min(low, value), max(high, value), None, images)

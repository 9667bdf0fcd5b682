"""The difference between two detectors that were tried on the same source images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from advsieve.evaluation.calibration import Scores, calibrate
from advsieve.evaluation.rates import TAIL, UNMEASURABLE, Rate, Threshold, quantile_bounds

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
        threshold = Threshold(self.calibration, fpr, self.clean)
        # Few thresholds are distinct, so one product of matrices counts under all of them.
        drawn = np.stack([threshold.above[draws], threshold.below[draws]])
        distinct, places = np.unique(drawn, return_inverse=True)
        flagged = weights @ ((self.attacked[:, None] > distinct) & self.success[:, None])
        fewest, most = flagged[np.arange(len(weights)), places.reshape(drawn.shape)]
        return np.asarray(np.stack([fewest, most + extra]) / (weights @ self.success + extra))


@dataclass(frozen=True)
class Resampled:
    """A detection rate as the mean over seeds, with its lowest and highest value in each draw."""

    value: float
    lows: Scores
    highs: Scores

    def less(self, other: "Resampled") -> tuple[float, float, float]:
        """Return the difference of the two rates, and its 95% interval."""
        value = self.value - other.value
        low, high = quantile_bounds(self.lows - other.highs, self.highs - other.lows)
        return value, min(low, value), max(high, value)

    def exceeds(self, other: "Resampled", tail: float) -> bool:
        """Say whether this rate is the higher, with a chance of about `tail` of being wrong.

        The draws are too few to reach far into the tail. So the interval's lower half is stretched, by as
        much as a normal distribution's would be.
        """
        value, low, _ = self.less(other)
        return bool(value > (value - low) * ndtri(tail) / ndtri(TAIL))


class Resampling:
    """Random draws for comparing jobs on the same `images`, under thresholds for one `fpr`.

    An image has one random weight in all jobs, so what makes it hard for both detectors cancels. As
    in `resampled_rates`, one more image on which they disagree keeps the interval open.
    """

    def __init__(self, images: int, fpr: float) -> None:
        generator, self.fpr = np.random.default_rng(3), fpr
        self.weights = generator.exponential(size=(DRAWS, images))
        self.extra = generator.exponential(size=DRAWS)
        # Seeds share their clean images too, so a detector's thresholds move together in all of them.
        self.draws = generator.permutation(2 * DRAWS).reshape(2, DRAWS)

    def rate(self, seeds: Sequence[JobScores], side: int) -> Resampled:
        """Return one job's rate. The two that are compared take `side` 0 and 1, whose thresholds differ."""
        drawn = [each.resampled(self.fpr, self.weights, self.extra, self.draws[side]) for each in seeds]
        return Resampled(
            float(np.mean([each.detection_rate(self.fpr) for each in seeds])), *np.mean(drawn, 0)
        )


def paired_difference(pairs: Sequence[tuple[JobScores, JobScores]], fpr: float) -> Rate:
    """Return the first detection rate less the second, as the mean over `pairs`, one for each seed."""
    pairs = [pair for pair in pairs if all(scores.success.any() for scores in pair)]
    if not pairs:
        return UNMEASURABLE
    resampling = Resampling(len(pairs[0][0].success), fpr)
    one, other = (resampling.rate(seeds, side) for side, seeds in enumerate(zip(*pairs, strict=True)))
    images = min(int(scores.success.sum()) for pair in pairs for scores in pair)
    return Rate(*one.less(other), None, images)

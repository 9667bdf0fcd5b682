"""Rates with their counts and 95% intervals."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, stdtrit

from advsieve.evaluation.calibration import Scores, calibrate, count_above

TAIL = 0.025
RESAMPLES = 4000
NEGLIGIBLE_LEAD = 0.1
"""A detector is at chance if it is shown to flag attacks at most this much more often than clean images."""


@dataclass(frozen=True)
class Rate:
    """`count` of `total`. With nothing to measure, the value and its bounds are None, never 0 or 1."""

    value: float | None
    low: float | None
    high: float | None
    count: int | None
    total: int


UNMEASURABLE = Rate(None, None, None, 0, 0)


def exact_bounds(count: float, total: float) -> tuple[float, float]:
    """Return the interval of Clopper and Pearson."""
    low = float(betaincinv(count, total - count + 1, TAIL)) if count > 0 else 0.0
    high = float(betaincinv(count + 1, total - count, 1 - TAIL)) if count < total else 1.0
    return low, high


def proportion(outcomes: NDArray[np.bool_]) -> Rate:
    """Return the share of true `outcomes`, for a rate that depends on no threshold."""
    count, total = int(outcomes.sum()), len(outcomes)
    return Rate(count / total, *exact_bounds(count, total), count, total) if total else UNMEASURABLE


def mean_of(values: Scores) -> Rate:
    """Return a mean with Student's interval, in the form of a rate."""
    if len(values) < 2:
        return Rate(float(values[0]), None, None, None, 1) if len(values) else UNMEASURABLE
    mean = float(values.mean())
    margin = float(stdtrit(len(values) - 1, 1 - TAIL) * values.std(ddof=1) / np.sqrt(len(values)))
    return Rate(mean, mean - margin, mean + margin, None, len(values))


def resampled_rates(counts: ArrayLike, total: int, generator: np.random.Generator) -> tuple[Scores, Scores]:
    """Reweight the images at random, with one more that misses (for the low bound) or hits (for the high).

    That extra image keeps the interval open where all images agree. At a fixed count the two
    draws have exactly the bounds of Clopper and Pearson as their quantiles.
    """
    counts = np.broadcast_to(counts, RESAMPLES)
    hits, misses = generator.gamma(counts), generator.gamma(total - counts)
    extra = generator.exponential(size=RESAMPLES)
    return hits / (hits + misses + extra), (hits + extra) / (hits + misses + extra)


def quantile_bounds(lows: Scores, highs: Scores) -> tuple[float, float]:
    return float(np.quantile(lows, TAIL)), float(np.quantile(highs, 1 - TAIL))


class Threshold:
    """A calibrated threshold, and where the one that gives exactly `fpr` may lie.

    How many of n clean scores lie under that exact threshold is binomial, whatever their distribution. So
    each draw picks a gap between neighbouring scores, and keeps the score `below` it and the one `above`.
    Only ranks are used, so bounded, heavy-tailed and tied scores are all alike to it.

    Args:
        calibration: The clean scores that set the threshold.
        fpr: The false-positive rate that is asked for.
        more_clean: Further clean scores. They help to place the exact threshold, and do not move `value`.
    """

    def __init__(self, calibration: Scores, fpr: float, more_clean: ArrayLike = ()) -> None:
        self.value = calibrate(calibration, fpr)
        ordered = np.sort(np.concatenate([calibration, np.asarray(more_clean, dtype=np.float64)]))
        under = np.random.default_rng(0).binomial(len(ordered), 1 - fpr, RESAMPLES)
        self.below, self.above = ordered.take(under - 1, mode="clip"), ordered.take(under, mode="clip")

    def flagged(self, scores: Scores) -> Rate:
        """Return the share of `scores` above the threshold."""
        counts = (count_above(scores, each) for each in (self.value, self.above, self.below))
        return noisy_rate(*counts, total=len(scores))

    def passed(self, scores: Scores, total: int) -> Rate:
        """Return how many of `scores` go unflagged, as a share of `total` images."""
        counts = (len(scores) - count_above(scores, each) for each in (self.value, self.below, self.above))
        return noisy_rate(*counts, total=total)


def noisy_rate(count: NDArray[np.intp], fewest: ArrayLike, most: ArrayLike, *, total: int) -> Rate:
    """Return `count` of `total`, with an interval for this threshold's rate and the exact threshold's."""
    if not total:
        return UNMEASURABLE
    generator, hits = np.random.default_rng(1), int(count)
    lows, highs = resampled_rates(fewest, total, generator)[0], resampled_rates(most, total, generator)[1]
    (low, high), (own_low, own_high) = quantile_bounds(lows, highs), exact_bounds(hits, total)
    return Rate(hits / total, min(low, own_low), max(high, own_high), hits, total)


def balanced_accuracy(clean: Scores, adversarial: Scores, boundary: float) -> Rate:
    """Return the mean of the two classes' accuracies at a fixed `boundary`, with no calibration."""
    if not len(clean) or not len(adversarial):
        return UNMEASURABLE
    generator = np.random.default_rng(2)
    passed, caught = int((clean <= boundary).sum()), int((adversarial > boundary).sum())
    lows, highs = np.mean(
        [
            resampled_rates(passed, len(clean), generator),
            resampled_rates(caught, len(adversarial), generator),
        ],
        0,
    )
    value = (passed / len(clean) + caught / len(adversarial)) / 2
    return Rate(value, *quantile_bounds(lows, highs), passed + caught, len(clean) + len(adversarial))


class Chance(StrEnum):
    """How a detection rate stands to the false-positive rate."""

    ABOVE = "above chance"
    AT = "at chance"
    UNKNOWN = "too few images to tell"


def against_chance(detection: Rate, false_positives: Rate) -> Chance | None:
    """Say what the two rates show, or None if either is not measurable.

    One threshold that flags attacks more often than clean images is proof enough, so there its noise is
    left out. To be at chance, a detector must gain little wherever the exact threshold may lie.
    """
    if detection.value is None or false_positives.value is None:
        return None
    fewest_caught = exact_bounds(detection.value * detection.total, detection.total)[0]
    most_false = exact_bounds(false_positives.value * false_positives.total, false_positives.total)[1]
    if fewest_caught > most_false:
        return Chance.ABOVE
    largest_lead = (detection.high or 0) - (false_positives.low or 0)
    return Chance.AT if largest_lead <= NEGLIGIBLE_LEAD else Chance.UNKNOWN


def is_above_chance(detection: Rate, false_positives: Rate) -> bool | None:
    """Say whether detection is shown to be above chance. False may also mean too few images to tell."""
    chance = against_chance(detection, false_positives)
    return None if chance is None else chance is Chance.ABOVE

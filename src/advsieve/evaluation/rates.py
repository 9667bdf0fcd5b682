"""Rates with their counts and 95% intervals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, stdtrit

from advsieve.evaluation.calibration import Scores, calibrate, count_above

TAIL = 0.025
RESAMPLES = 4000
TAIL_SCORES = 10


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


def bounded(value: float, lows: Scores, highs: Scores, count: int, total: int) -> Rate:
    low, high = float(np.quantile(lows, TAIL)), float(np.quantile(highs, 1 - TAIL))
    return Rate(value, min(low, value), max(high, value), count, total)


def resampled_thresholds(calibration: Scores, fpr: float) -> Scores:
    """Draw the thresholds that other calibration images might have given.

    How many of n clean scores lie under the true threshold is binomial, so each draw picks a gap between
    neighbouring scores. A small sample often lies wholly under it, so the last gap is an exponential tail
    that continues the spacing of the highest scores.
    """
    generator, ordered = np.random.default_rng(0), np.sort(calibration)
    places = generator.binomial(len(ordered), 1 - fpr, RESAMPLES) + generator.random(RESAMPLES)
    top = ordered[-TAIL_SCORES:]
    scale = (top - top[0]).sum() / max(1, len(top) - 1)
    beyond = -scale * np.log1p(-np.maximum(places - len(ordered), 0))
    return np.asarray(np.interp(places, np.arange(1, len(ordered) + 1), ordered) + beyond)


class Threshold:
    """A calibrated threshold, and its noise."""

    def __init__(self, calibration: Scores, fpr: float) -> None:
        self.value = calibrate(calibration, fpr)
        self.resampled = resampled_thresholds(calibration, fpr)

    def flagged(self, scores: Scores) -> Rate:
        return self.rate(
            int(count_above(scores, self.value)), count_above(scores, self.resampled), len(scores)
        )

    def passed(self, scores: Scores, total: int) -> Rate:
        """Return how many of `scores` go unflagged, as a share of `total` images."""
        count = len(scores) - int(count_above(scores, self.value))
        return self.rate(count, len(scores) - count_above(scores, self.resampled), total)

    def rate(self, count: int, resampled_counts: ArrayLike, total: int) -> Rate:
        if not total:
            return UNMEASURABLE
        lows, highs = resampled_rates(resampled_counts, total, np.random.default_rng(1))
        return bounded(count / total, lows, highs, count, total)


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
    return bounded(value, lows, highs, passed + caught, len(clean) + len(adversarial))


def is_above_chance(detection: Rate, false_positives: Rate) -> bool | None:
    """Say whether attacks are flagged more often than clean images, beyond both intervals."""
    if detection.low is None or false_positives.high is None:
        return None
    return detection.low > false_positives.high

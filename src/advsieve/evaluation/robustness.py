"""The metrics of an attack that knew the detector."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from advsieve.evaluation.calibration import Scores
from advsieve.evaluation.checks import Check
from advsieve.evaluation.measurement import ScoredPart
from advsieve.evaluation.rates import TAIL, UNMEASURABLE, Rate, Threshold, exact_bounds, mean_of, noisy_rate

PUBLISHED = {
    ("cifar10", "linf"): (8 / 255, 0.7371),  # Bartoldson et al. 2024
    ("cifar10", "l2"): (0.5, 0.8497),  # Wang et al. 2023
    ("cifar100", "linf"): (8 / 255, 0.4267),  # Wang et al. 2023
    ("imagenet", "linf"): (4 / 255, 0.5968),  # Xu et al. 2024
}
"""A budget, and the robust accuracy of a leading classifier of RobustBench at it."""


def evaded(part: ScoredPart, threshold: float) -> NDArray[np.bool_]:
    """Return which images fool the target and are not flagged."""
    return part.outcomes.success & (part.attacked <= threshold)


def robust_accuracy(part: ScoredPart, threshold: Threshold) -> Rate:
    """Return the share of all images that are right and not flagged when clean, and have no evasion.

    This is robust accuracy with rejection as in Tramer 2022, "Detecting Adversarial Examples Is (Nearly) As
    Hard As Classifying Them": flagging everything earns nothing.
    """
    outcomes = part.outcomes
    clean = part.clean[outcomes.attacked]
    attacked = np.where(outcomes.success, part.attacked, np.inf)[outcomes.attacked]

    def count(for_clean: Scores | float, for_attacked: Scores | float) -> NDArray[np.intp]:
        passes = clean <= np.asarray(for_clean)[..., None]
        return np.asarray((passes & (attacked > np.asarray(for_attacked)[..., None])).sum(-1))

    value, below, above = threshold.value, threshold.below, threshold.above
    return noisy_rate(count(value, value), count(below, above), count(above, below), total=len(part.clean))


def median_of(values: Scores) -> Rate:
    """Return a median, between the order statistics that hold it with 95% confidence if there are such."""
    if not (count := len(values)):
        return UNMEASURABLE
    ordered, outside = np.sort(values), int((bdtr(np.arange(count), count, 0.5) <= TAIL).sum())
    low, high = (float(ordered[outside - 1]), float(ordered[-outside])) if outside else (None, None)
    return Rate(float(ordered[(count - 1) // 2]), low, high, None, count)


def geometric_mean(ratios: Scores) -> Rate:
    """Return the geometric mean of `ratios`, with Student's interval on their logarithms."""
    mean = mean_of(np.log(ratios))
    value, low, high = (
        None if each is None else math.exp(each) for each in (mean.value, mean.low, mean.high)
    )
    return Rate(value, low, high, None, mean.total)


def tramer_bound(accuracy: Rate, dataset: str, norm: str, eps: float) -> dict[str, Check]:
    """Check a robust `accuracy` with rejection at `eps`, if a classifier is published at half that or less.

    A detector that is robust at eps gives a classifier that is robust at eps / 2. So to beat the best
    classifier, beyond the interval, points to a weak attack.
    """
    published_eps, published = PUBLISHED.get((dataset, norm), (np.inf, 1))
    if eps / 2 < published_eps - 1e-9 or accuracy.count is None:
        return {}
    total = accuracy.total
    most = max(count for count in range(total + 1) if exact_bounds(count, total)[0] <= published)
    return {"tramer_bound": Check(accuracy.count, total, most)}

"""What holds over all thresholds: the sweep of the false-positive rate, and the area under the ROC curve."""

import numpy as np
from numpy.typing import NDArray

from advsieve.evaluation.calibration import Scores, count_above
from advsieve.evaluation.rates import UNMEASURABLE, Rate, exact_bounds


def sweep(calibration: Scores, clean: Scores, adversarial: Scores) -> dict[str, Scores]:
    """Return a row for each rate that `calibration` can be asked for, lowest first. NaN is unmeasured."""
    thresholds = np.sort(calibration)[::-1]
    unmeasured = np.full(len(thresholds), np.nan)
    return {
        "calibrated_fpr": np.arange(1, len(thresholds) + 1) / (len(thresholds) + 1),
        "threshold": thresholds,
        "false_positive_rate": count_above(clean, thresholds) / len(clean),
        "detection_rate": count_above(adversarial, thresholds) / len(adversarial)
        if len(adversarial)
        else unmeasured,
    }


def roc(clean: Scores, adversarial: Scores) -> tuple[Scores, Scores]:
    """Return the false-positive and detection rates of every threshold, from (0, 0) to (1, 1)."""
    thresholds = np.append(np.unique(np.concatenate([clean, adversarial]))[::-1], -np.inf)
    false_positives, detections = (count_above(each, thresholds) / len(each) for each in (clean, adversarial))
    return false_positives, detections


def detection_at(rates: Scores, clean: Scores, adversarial: Scores) -> Scores:
    """Return the highest detection rate of any threshold within each of the false-positive `rates`."""
    false_positives, detections = roc(clean, adversarial)
    return detections[np.searchsorted(false_positives, rates + 1e-12, side="right") - 1]


def share_below(reference: Scores, scores: Scores) -> Scores:
    """Return the share of `reference` under each score, with ties counting half."""
    ordered = np.sort(reference)
    below = np.searchsorted(ordered, scores, side="left") + np.searchsorted(ordered, scores, side="right")
    return np.asarray(below / (2 * len(reference)))


def auroc(clean: Scores, attacked: Scores, success: NDArray[np.bool_]) -> Rate:
    """Return the AUROC of successful attacks against all clean images. Rows are source images.

    The variance is DeLong's, summed by source image because an attack and its source are not
    independent. It gives the size of a binomial sample that is as precise, and so the interval.
    """
    adversarial = attacked[success]
    if not len(adversarial):
        return UNMEASURABLE
    outranked = share_below(clean, adversarial)
    area = float(outranked.mean())
    influence = (1 - share_below(adversarial, clean) - area) / len(clean)
    influence[success] += (outranked - area) / len(adversarial)
    variance = float(np.square(influence).sum())
    size = area * (1 - area) / variance if variance > 0 and 0 < area < 1 else len(adversarial)
    # As precise as a sample can be against a known clean distribution.
    size = min(size, 3 * len(adversarial))
    return Rate(area, *exact_bounds(area * size, size), None, len(adversarial))

"""Thresholds from clean images alone."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike, NDArray

from advsieve.errors import require

Scores = NDArray[np.float64]


def images_needed(fpr: float) -> int:
    """Return the fewest calibration images that can hold the expected false-positive rate to `fpr`."""
    require(0 < fpr < 1, f"fpr must lie between 0 and 1, such as 0.025 for 2.5%, not {fpr}.")
    return math.ceil(1 / Fraction(str(fpr))) - 1


def threshold_rank(count: int, fpr: float) -> int:
    """Return which of `count` clean scores, from the smallest and counting from 1, is the threshold."""
    needed = images_needed(fpr)
    require(
        count >= needed,
        f"fpr={fpr} needs at least {needed} calibration images, and there are {count}. "
        "Raise samples.calibration, or fpr.",
    )
    # In floats 100 x (1 - 0.45) exceeds 55, and would round up to the wrong rank.
    return math.ceil((count + 1) * (1 - Fraction(str(fpr))))


def calibrate(clean_scores: ArrayLike, fpr: float) -> float:
    """Return the threshold. An image is flagged if it scores strictly above it."""
    ordered = np.sort(np.asarray(clean_scores, dtype=np.float64))
    return float(ordered[threshold_rank(len(ordered), fpr) - 1])


def count_above(scores: Scores, thresholds: ArrayLike) -> NDArray[np.intp]:
    """Return how many of `scores` each of `thresholds` flags."""
    return np.asarray(len(scores) - np.searchsorted(np.sort(scores), np.asarray(thresholds), side="right"))

"""A new threshold for a fitted detector, from the scores of the user's own clean files."""

from dataclasses import replace

import numpy as np

from advsieve.bundle import Description, Recalibration
from advsieve.errors import require
from advsieve.evaluation.calibration import Scores, images_needed
from advsieve.evaluation.rates import Threshold, is_above_chance


def recalibrate(description: Description, clean_scores: Scores, fpr: float) -> Description:
    """Drop the measured rates, which belong to the old threshold, and count the job's scores again."""
    require(
        len(clean_scores) >= images_needed(fpr),
        f"A false-positive rate of {fpr} needs at least {images_needed(fpr)} clean files, and "
        f"{len(clean_scores)} could be read. Give more, or raise --fpr.",
    )
    threshold = Threshold(clean_scores, fpr)
    own, clean, attacks = (
        threshold.flagged(np.asarray(scores, np.float64))
        for scores in (clean_scores, description.clean_scores, description.attack_scores)
    )
    # Against the job's clean images too: a lower threshold alone would otherwise pass for detection.
    above_chance = bool(is_above_chance(attacks, clean) and is_above_chance(attacks, own))
    return replace(
        description,
        threshold=threshold.value,
        fpr=fpr,
        measured=description.measured | {"rates": {}, "above_chance": None},
        recalibration=Recalibration(own, clean, attacks, above_chance),
    )

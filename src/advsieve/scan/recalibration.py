"""New thresholds for a fitted detector, kind by kind, from the scores of the user's own clean files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from advsieve.bundle import Description, Measurement
from advsieve.data.kinds import Kind
from advsieve.errors import require
from advsieve.evaluation.calibration import images_needed
from advsieve.evaluation.rates import Threshold


def grouped(description: Description, scores: Mapping[Kind, Sequence[float]]) -> dict[Kind, list[float]]:
    """Pool by the kind that files are judged as. JPEGs that have none go with their lowest quality."""
    known = [each.kind for each in description.kinds]
    groups: dict[Kind, list[float]] = defaultdict(list)
    for kind in sorted(scores, key=lambda kind: kind.quality or 0):
        judged_as = kind.judged_as(known) or kind
        known.append(judged_as)
        groups[judged_as] += scores[kind]
    return dict(groups)


def counted_again(old: Measurement, calibration: Sequence[float], fpr: float, *, own: bool) -> Measurement:
    """Set the threshold from `calibration`, which with `own` are the user's files, and count the job's."""
    scores = calibration, old.clean_scores, old.attack_scores
    new = Measurement.from_scores(old.kind, *scores, fpr=fpr, attack=old.attack, pixels=old.pixels)
    return with_own_rate(new) if own else new


def with_own_rate(measurement: Measurement) -> Measurement:
    """The job's clean images are unlike the user's files, so they say nothing of this threshold's noise."""
    own, attacks = np.array(measurement.calibration_scores), np.array(measurement.attack_scores)
    threshold = Threshold(own, measurement.fpr)
    return replace(measurement, detection=threshold.flagged(attacks), recalibration=threshold.flagged(own))


def recalibrate(
    description: Description, scores: Mapping[Kind, Sequence[float]], fpr: float
) -> tuple[Description, list[str]]:
    """Return `description` with a new threshold for each kind that has enough `scores`, and what changed.

    The other kinds are brought to `fpr` by their stored calibration scores, where those are enough.
    """
    groups, needed = grouped(description, scores), images_needed(fpr)
    found = "; ".join(f"{len(values):,} {kind}" for kind, values in groups.items()) or "none"
    require(
        any(len(values) >= needed for values in groups.values()),
        f"A false-positive rate of {fpr} needs at least {needed} clean files of one kind, and these could be "
        f"read: {found}. Give more, or raise --fpr.",
    )
    kinds, changes = {each.kind: each for each in description.kinds}, []
    for kind, each in kinds.items():
        if each.fpr != fpr and len(each.calibration_scores) >= needed:
            kinds[kind] = counted_again(each, each.calibration_scores, fpr, own=bool(each.recalibration))
    for kind, values in groups.items():
        if len(values) < needed:
            changes.append(f"{kind}: {len(values):,} files were not used, as {needed:,} are needed.")
            continue
        old = description.measurement(kind)
        before = (old or description).threshold
        if old:
            kinds[kind] = counted_again(old, values, fpr, own=True)
        else:
            kinds[kind] = with_own_rate(Measurement.from_scores(kind, values, fpr=fpr))
        changes.append(
            f"{kind}: threshold {kinds[kind].threshold:.5g}, from {len(values):,} clean files. The old one, "
            f"{before:.5g}, flagged {np.mean(np.array(values) > before):.1%} of them."
        )
    measured: dict[str, Any] = description.measured | {"rates": {}, "above_chance": None}
    return replace(description, fpr=fpr, kinds=list(kinds.values()), measured=measured), changes

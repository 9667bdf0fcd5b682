"""What a bundle is known to do at its present thresholds, in sentences."""

import math
from collections.abc import Sequence

from scipy.special import bdtrik

from advsieve.bundle import Description, Measurement
from advsieve.evaluation.rates import TAIL, Rate
from advsieve.results.text import describe, interval, knowledge, number


def in_words(rate: Rate) -> str:
    bounds = interval("rate", rate.low, rate.high)
    return f"{number('rate', rate.value)} ({rate.count} of {rate.total}; {bounds}%)"


def by_chance(counts: Sequence[tuple[Measurement, int]]) -> str:
    """Say how many of so many clean images of each kind would be flagged.

    The upper figure allows both for the luck of these files and for the doubt in the rates themselves.
    """
    images = sum(count for _, count in counts)
    expected = sum(each.fpr * count for each, count in counts)
    highs = (max(each.fpr, (each.recalibration or each.false_positives).high or 0) * n for each, n in counts)
    highest = sum(highs) / images
    # That is NaN where even no flag at all is likelier than 97.5%.
    quantile = images if highest >= 1 else bdtrik(1 - TAIL, images, highest)
    most = 0 if math.isnan(quantile) else min(images, math.ceil(quantile))
    about = f"{expected:.2g}" if expected < 10 else f"{expected:,.0f}"
    return f"If all were clean, chance alone would flag about {about}, and seldom more than {most:,}."


def conditions_of(description: Description) -> list[str]:
    """Say against which attack, on which model and data, the bundle was measured."""
    conditions = description.measured.get("conditions")
    if not conditions:
        return []
    return [f"Measured as {describe(conditions)}.", *knowledge(conditions)]


def what_it_flags(measurement: Measurement) -> str:
    """Give the threshold for one kind of file, its rates, and whether it can clear such a file."""
    own, detection, clean = measurement.recalibration, measurement.detection, measurement.false_positives
    text = f"threshold {measurement.threshold:.5g}, for {measurement.fpr * 100:g}% false positives"
    if own:
        text += f", set since on {own.total:,} other clean files"
    attacks = f"attacks ({measurement.attack})" if measurement.attack else "attacks"
    rates = [
        f"{in_words(rate)} of {name}"
        for rate, name in ((detection, attacks), (clean, "clean images"))
        if rate.total
    ]
    if rates:
        start = (
            "The rates measured before no longer hold. Of the job's images it flags" if own else "It flagged"
        )
        text += f". {start} {' and '.join(rates)}"
    if measurement.shortfall:
        text += f". It clears no such file: {measurement.shortfall}"
    return f"{text}."


def doubts_of(description: Description) -> list[str]:
    """Return the bundle's doubts, each as a line."""
    return [f"Doubt: {doubt}" for doubt in description.doubts]

"""What a bundle is known to do at its present threshold, in sentences."""

import math

from scipy.special import bdtrik

from advsieve.bundle import Description
from advsieve.evaluation.rates import TAIL, Rate
from advsieve.reporting.terminal import fitted_on
from advsieve.results.text import describe, interval, number


def can_clear(description: Description) -> bool:
    """Say whether passing the threshold means anything for a file, whose pixels are 8-bit."""
    measured, recalibration = description.measured, description.recalibration
    above_chance = recalibration.above_chance if recalibration else measured.get("above_chance")
    return bool(above_chance) and measured["conditions"]["pixels"] == "uint8"


def measured_rate(description: Description, name: str) -> Rate | None:
    rate = description.measured.get("rates", {}).get(name)
    return Rate(**rate) if rate and rate["value"] is not None else None


def in_words(rate: Rate) -> str:
    bounds = interval("rate", rate.low, rate.high)
    return f"{number('rate', rate.value)} ({rate.count} of {rate.total}; {bounds}%)"


def by_chance(description: Description, files: int) -> str:
    """The upper figure allows both for the luck of these files and for the doubt in the rate itself."""
    recalibration, fpr = description.recalibration, description.fpr
    rate = recalibration.own_clean if recalibration else measured_rate(description, "false_positive_rate")
    highest = max(fpr, rate.high or 0) if rate else fpr
    # That is NaN where even no flag at all is likelier than 97.5%.
    quantile = files if highest == 1 else bdtrik(1 - TAIL, files, highest)
    most = 0 if math.isnan(quantile) else min(files, math.ceil(quantile))
    expected = f"{files * fpr:.2g}" if files * fpr < 10 else f"{files * fpr:,.0f}"
    return (
        f"If all were clean, chance alone would flag about {expected}, and seldom more than {most:,}: "
        f"the threshold is set for {fpr * 100:g}% false positives."
    )


def what_it_catches(description: Description) -> list[str]:
    conditions, recalibration = description.measured.get("conditions"), description.recalibration
    if not conditions:
        return []
    knew = "knew" if conditions["attack_knew_detector"] else "did not know"
    lines = [f"Measured as {describe(conditions)}. The attack {knew} the detector.", *fitted_on(conditions)]
    if recalibration:
        lines.append(
            f"The threshold has since been set on {recalibration.own_clean.total:,} other clean files. "
            "The rates measured then no longer hold, and none was measured on files like those."
        )
        if recalibration.attacks.total and recalibration.clean.total:
            lines.append(
                f"Of that job's own images, this threshold would flag {in_words(recalibration.attacks)} of "
                f"the attacks and {in_words(recalibration.clean)} of the clean ones."
            )
        return lines
    caught, clean = (measured_rate(description, name) for name in ("detection_rate", "false_positive_rate"))
    if caught and clean:
        lines.append(f"It flagged {in_words(caught)} of those attacks and {in_words(clean)} of clean images.")
    jpeg, resize = (measured_rate(description, f"{change}_flag_rate") for change in ("jpeg", "resize"))
    if jpeg and resize:
        lines.append(
            f"It flagged {number('rate', jpeg.value)} of clean images after JPEG, and "
            f"{number('rate', resize.value)} after a resize."
        )
    return lines


def statement(description: Description) -> list[str]:
    if can_clear(description):
        return what_it_catches(description)
    return [
        *what_it_catches(description),
        "This bundle is not known to detect attacks above chance on 8-bit pixels, which are all that a file "
        "holds. A file that it does not flag may well be an attack.",
    ]

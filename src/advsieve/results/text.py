"""How metrics and conditions are written, wherever they are shown."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from advsieve.evaluation.rates import Chance, Rate

LABELS = {
    "clean_accuracy": "clean accuracy",
    "attack_success_rate": "attack success",
    "detection_rate": "detection rate",
    "false_positive_rate": "false-positive rate",
    "auroc": "AUROC",
    "evasion_rate": "evasion rate",
    "robust_accuracy": "robust accuracy with rejection",
    "evasion_budget_linf": "median L-infinity budget to evade",
    "evasion_budget_l2": "median L2 budget to evade",
    "evasion_cost_linf": "L-infinity cost factor",
    "evasion_cost_l2": "L2 cost factor",
    "balanced_accuracy": "balanced accuracy",
    "noise_flag_rate": "flagged after random noise",
    "jpeg_flag_rate": "flagged after JPEG",
    "resize_flag_rate": "flagged after a resize",
    "blur_flag_rate": "flagged after blurring",
    "sharpen_flag_rate": "flagged after sharpening",
    "gamma_flag_rate": "flagged after a gamma change",
    "colour_flag_rate": "flagged after a colour shift",
    "screenshot_flag_rate": "flagged after a screenshot",
    "webp_flag_rate": "flagged after WebP",
    "text_flag_rate": "flagged after a text overlay",
}
FAILED_CHECKS, WIN_RATE = "failed_checks", "_win_rate"
UNMEASURABLE, NOT_RUN = "not measurable", "not run"
MARKS: dict[Chance | None, str] = {Chance.AT: "* ", Chance.UNKNOWN: "? "}
MEANINGS = {"* ": "* marks detection at chance.", "? ": "? marks too few images to tell it from chance."}
CHANCE: dict[Chance | None, str] = {
    Chance.AT: "Detection is at chance.",
    Chance.UNKNOWN: "There are too few images to tell whether detection is above chance.",
}


def explain_marks(rows: Iterable[Iterable[str]]) -> list[str]:
    """Return a sentence for each mark that a cell of `rows` carries."""
    used = {cell[:2] for row in rows for cell in row}
    return [meaning for mark, meaning in MEANINGS.items() if mark in used]


def win_rates(rates: Mapping[str, Rate]) -> dict[str, str]:
    """Return the members of an adaptive ensemble that won an image, each with the name of its rate."""
    return {
        name.removesuffix(WIN_RATE): name for name in rates if name.endswith(WIN_RATE) and rates[name].value
    }


def listed(names: Sequence[str], most: int = 5) -> str:
    """Return `a, b and c`. Past the `most` that are named, the others are counted."""
    *first, last = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names
    comma = "; " if any("," in name for name in first) else ", "
    return f"{comma.join(first)} and {last}" if first else last


def duration(seconds: float) -> str:
    unit, size = next(((u, s) for u, s in (("s", 1), ("ms", 1e-3)) if abs(seconds) >= s), ("µs", 1e-6))
    return f"{seconds / size:.{0 if abs(seconds) >= 10 * size else 1}f} {unit}"


def number(name: str, value: float | None) -> str:
    """Return `value` in the unit of the metric `name`."""
    if value is None:
        return UNMEASURABLE
    if "seconds" in name:
        return duration(value)
    if re.search("rate|accuracy", name):
        return f"{value:.1%}"
    if name == "evasion_budget_linf":
        return f"{value * 255:.3g}/255"
    if name.endswith("_l0"):
        return f"{value:,.0f}"
    return f"{value:.4f}" if "entropy" in name or name == "threshold" else f"{value:.3f}"


def interval(name: str, low: float | None, high: float | None) -> str:
    if low is None:
        return ""
    return (" to " if low < 0 else "-").join(number(name, bound).rstrip("%") for bound in (low, high))


def written(name: str, estimate: Rate) -> str:
    """Return a metric with the spread of its seeds, if there are several, and its interval."""
    text = number(name, estimate.value)
    if (spread := getattr(estimate, "spread", None)) is not None:
        text += f" ± {number(name, spread).rstrip('%')}"
    if bounds := interval(name, estimate.low, estimate.high):
        text += f" ({bounds})"
    return text


def describe(conditions: Mapping[str, Any]) -> str:
    """Return a job's detector, attack, data and model in a few words."""
    attack = conditions["attack"]
    if method := conditions.get("attack_method"):
        attack += f" ({method})"
    if eps := conditions["effective_eps"]:
        attack += f" at {eps * 255:.3g}/255"
    elif conditions.get("attack_norm") == "l2":
        attack += f" at {conditions['eps']:g} in L2"
    if conditions["source_model"] != conditions["model"]:
        attack += f" from {conditions['source_model']}"
    if upload := conditions.get("upload"):
        attack += f", saved as {upload},"
    return (
        f"{conditions['detector']} against {attack} on {conditions['dataset']}, {conditions['model']}, "
        f"pixels={conditions['pixels']}"
    )


def knowledge(conditions: Mapping[str, Any]) -> list[str]:
    """Say which attacks the detector has learnt from, if any, and whether the attack knew it."""
    given, own = conditions.get("fit_attack"), conditions.get("own_attacks")
    sources = [f"{given} against {conditions['fit_model']}"] if given else []
    sources += [f"its own attacks: {own}"] if own else []
    knew = "knew" if conditions["attack_knew_detector"] else "did not know"
    return [*(f"The detector was fitted on {each}." for each in sources), f"The attack {knew} the detector."]


def class_caption(name: str | int, letters: int = 15) -> str:
    """Return a class's name in the room under an image, or `class 3` where it has only a number."""
    text = " ".join(str(name).split())
    if text.isdecimal():
        return f"class {text}"
    return text if len(text) <= letters else f"{text[: letters - 1]}…"

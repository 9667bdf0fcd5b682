"""Reading the descriptions of format 1 as those of today."""

from dataclasses import asdict
from typing import Any

from advsieve.data.kinds import PLAIN
from advsieve.evaluation.rates import UNMEASURABLE
from advsieve.spec import nested_targets

FORMAT_1_SETTINGS: dict[str, dict[str, Any]] = {
    "advsieve.detectors.Sieve": {"fusion": "sum", "second_network": None, "second_checkpoint": None}
}
"""For a detector that has gained settings since, by its `_target_`: the values that score as it did then."""


def plain_measurement(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew one kind of file, and kept no calibration scores."""
    measured, recalibration = old["measured"], old.get("recalibration") or {}
    rates, unmeasured = measured.get("rates", {}), asdict(UNMEASURABLE)
    return {
        "kind": asdict(PLAIN),
        "fpr": old["fpr"],
        "threshold": old["threshold"],
        "detection": recalibration.get("attacks") or rates.get("detection_rate", unmeasured),
        "false_positives": recalibration.get("clean") or rates.get("false_positive_rate", unmeasured),
        "calibration_scores": [],
        "clean_scores": old.get("clean_scores", []),
        "attack_scores": old.get("attack_scores", []),
        "pixels": measured.get("conditions", {}).get("pixels", "uint8"),
        "recalibration": recalibration.get("own_clean"),
    }


def unchecked_classes(old: dict[str, Any]) -> list[str]:
    """Format 1 has no probe, so nothing would show that the user's code has changed since."""
    specs = [old["detector"], old["target"]["network"]] if old["target"] else [old["detector"]]
    names = [name for spec in specs for name in (spec["target"], *nested_targets(spec["settings"]))]
    return [name for name in names if not name.startswith("advsieve.")]


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of a description in format 2."""
    detector = old["detector"]
    gained = FORMAT_1_SETTINGS.get(detector["target"], {})
    return {
        "detector": detector | {"settings": gained | detector["settings"]},
        "target": old["target"],
        "preprocessing": old["preprocessing"] | {"keeps_input_size": True},
        "fpr": old["fpr"],
        "kinds": [plain_measurement(old)],
        "measured": old["measured"],
        "doubts": [
            f"The bundle is too old to check that {name} is as it was when measured. Export it again."
            for name in unchecked_classes(old)
        ],
    }

"""A job's `result.json`: its figures, and the conditions that they hold under."""

from dataclasses import asdict
from typing import Any

from advsieve.engine.job import JobOutputs
from advsieve.engine.plan import Plan
from advsieve.evaluation.calibration import calibrate
from advsieve.evaluation.measurement import all_rates, attack_sizes
from advsieve.evaluation.rates import is_above_chance

FORMAT = 1
HEADLINE = ("clean_accuracy", "attack_success_rate", "detection_rate", "false_positive_rate", "auroc")


def conditions(plan: Plan) -> dict[str, Any]:
    """Return what was measured on what, and what the detector and the attack knew of each other."""
    settings, external = plan.settings, plan.attack.external
    return {
        "dataset": plan.dataset_name,
        "model": plan.model.name,
        "source_model": plan.source_model.name,
        "attack": plan.attack.name,
        "eps": plan.attack.spec.settings.get("eps"),
        "effective_eps": plan.attack.effective_eps,
        "attack_knew_detector": plan.attack.needs_detector or bool(external and external.knew_detector),
        "detector": plan.detector.name,
        "bit_depth": plan.detector.spec.settings.get("bit_depth"),
        "fit_attack": plan.fit_attack and plan.fit_attack.name,
        "fit_eps": plan.fit_attack and plan.fit_attack.spec.settings.get("eps"),
        "fit_model": plan.fit_model and plan.fit_model.name,
        "own_attacks": ", ".join(plan.detector.own_attacks) or None,
        "pixels": settings.pixels,
        "fpr": settings.fpr,
        "seed": settings.seed,
        "split_seed": settings.split_seed,
        "calibrate_on": settings.calibrate_on,
        "report_on": settings.report_on,
    }


def make_result(plan: Plan, outputs: JobOutputs) -> dict[str, Any]:
    fpr = plan.settings.fpr
    rates = {"clean_accuracy": outputs.clean_accuracy}
    rates |= all_rates(outputs.part, outputs.calibration, fpr, plan.detector.boundary)
    positions = {part: list(images.positions) for part, images in outputs.splits.parts.items()}
    names = outputs.splits.unseen.image_names()
    return {
        "format": FORMAT,
        **{name: rates[name].value for name in HEADLINE},
        "threshold": calibrate(outputs.calibration, fpr),
        "above_chance": is_above_chance(rates["detection_rate"], rates["false_positive_rate"]),
        "conditions": conditions(plan),
        "rates": {name: asdict(rate) for name, rate in rates.items()},
        "attack_sizes": attack_sizes(outputs.part.outcomes),
        "timings": {
            "attack_seconds": outputs.attacked.entry.seconds,
            "fit_seconds": outputs.fit_seconds,
            "scoring_seconds_an_image": float(outputs.seconds_an_image),
        },
        "samples": {part: len(indices) for part, indices in positions.items()},
        "evaluation_indices": positions["evaluation"],
        "validation_indices": positions["validation"],
        "evaluation_files": [names[position] for position in positions["evaluation"]] if names else None,
    }

"""What a job stores for `advsieve report`: the settings that tell it apart, and its illustrations."""

import json
import math
from dataclasses import asdict
from pathlib import PurePath
from typing import Any

import numpy as np

from advsieve.cache.entries import checksum
from advsieve.cache.shards import ShardColumn, ShardTable
from advsieve.cache.stage import key_of
from advsieve.cache.store import Cache
from advsieve.detectors import Detector
from advsieve.engine.job import JobOutputs
from advsieve.engine.model_choice import ModelChoice
from advsieve.engine.plan import Plan
from advsieve.engine.stages.files import fingerprint
from advsieve.engine.stages.illustrations import (
    FORMS_OF_EBD,
    NOTES,
    Entropies,
    GalleryStrip,
    ValueCounts,
)
from advsieve.engine.stages.images import LOCATION
from advsieve.evaluation.curves import detection_at
from advsieve.evaluation.rates import mean_of
from advsieve.reporting.job_record import flatten
from advsieve.reporting.report.artifacts import FORMAT, GALLERY, RECORD, ROC_RATES, setting_text
from advsieve.spec import ObjectSpec, resolve

# The job hands these to what it builds, so they say nothing of their own.
HANDED_DOWN = ("seed", "pixels", "channels", "size", "classes")
# Other settings repeat these.
DERIVED = ("seed", "eps", "fit_eps", "bit_depth", "own_attacks")
SHORT = 8


def own_settings(spec: ObjectSpec, leave: tuple[str, ...] = HANDED_DOWN) -> dict[str, Any]:
    settings = {name: value for name, value in spec.settings.items() if name not in leave}
    return {"class": spec.target} | settings


def model_settings(model: ModelChoice, training_data: str | None, cache: Cache) -> dict[str, Any]:
    settings = own_settings(model.design.network) | {"mean": model.design.mean, "std": model.design.std}
    if model.settings.checkpoint:
        return settings | {"weights": fingerprint(cache, [model.settings.checkpoint]).content[:SHORT]}
    if not model.needs_training:
        return settings | {"weights": model.pretrained}
    weights = f"fine-tuned from {model.pretrained}" if model.pretrained else "trained"
    settings |= {"weights": weights, "training_data": training_data}
    return settings | model.settings.model_dump(include={"training", "augmentation"})


def job_settings(plan: Plan, outputs: JobOutputs, result: dict[str, Any], cache: Cache) -> dict[str, str]:
    """Return all that decides the result but the seed. Data and weights go by content, not by place."""
    reported = plan.settings.report_on
    samples = {"calibration": result["samples"]["calibration"], "evaluation": result["samples"][reported]}
    sections: dict[str, Any] = {
        "dataset": own_settings(plan.dataset, LOCATION)
        | {"content": outputs.splits.unseen.files.content[:SHORT]},
        "shares": dict(plan.settings.shares),
        "samples": samples,
        "detector": own_settings(plan.detector.spec),
    }
    split = outputs.training_split
    training_data = checksum(f"{split.files.content}{split.names}".encode())[:SHORT] if split else None
    fit_images = {"fit_images": result["samples"]["fit"] + result["samples"]["validation"]}
    for role, attack in (("attack", plan.attack), ("fit_attack", plan.fit_attack)):
        if attack:
            sections[role] = own_settings(attack.spec) | (fit_images if attack.needs_fit else {})
            if attack.external:  # Only the last part of a path is kept, and two folders may share that.
                sections[role]["content"] = fingerprint(cache, attack.external.files()).content[:SHORT]
                del sections[role]["knew_detector"]  # It is among the conditions.
    if plan.detector.needs.fitting:
        sections["detector"] |= fit_images
    if plan.detector.needs.training_split:
        sections["detector"]["training_data"] = training_data
    if plan.detector.own_attacks:
        sections["detector"]["crafts_attacks"] = True
    if plan.detector.needs.changes_target:
        sections["detector"]["changes_target"] = True
    if plan.detector.files:
        sections["detector"]["files"] = fingerprint(cache, plan.detector.files).content[:SHORT]
    if plan.fit_attack:
        differs = sections["fit_attack_differs"] = sections["fit_attack"] != sections["attack"]
        sections["fitted_elsewhere"] = differs or plan.fit_model != plan.model
    sections |= {role: model_settings(model, training_data, cache) for role, model in plan.models.items()}
    settings = {name: value for name, value in result["conditions"].items() if name not in DERIVED}
    settings = {name: value for name, value in settings.items() if value is not None} | flatten(sections)
    return {
        name: setting_text(PurePath(value).name if str(value).startswith(("/", "~")) else value)
        for name, value in settings.items()
    }


def mean_entropies(
    outputs: JobOutputs, clean: ShardColumn, attacked: ShardColumn, cache: Cache
) -> dict[str, Any]:
    means = {}
    for name, images, rows in (
        ("clean", clean, slice(None)),
        ("adversarial", attacked, outputs.part.outcomes.success),
    ):
        table = ShardTable(cache.ensure(Entropies(outputs.detector, images)), images.layout)
        for state, values in table.read("before", "after").items():
            means[f"{name}_entropy_{state}"] = asdict(mean_of(values[rows]))
    return means


def report_files(plan: Plan, outputs: JobOutputs, result: dict[str, Any], cache: Cache) -> dict[str, bytes]:
    part, floating, files = outputs.part, plan.settings.pixels == "float", {}
    clean, attacked = (
        table.column("images", floating=floating) for table in (outputs.clean, outputs.attacked)
    )
    numbers = {"threshold": result["threshold"]} | result["attack_sizes"] | result["timings"]
    record: dict[str, Any] = {
        "format": FORMAT,
        "seed": plan.settings.seed,
        "settings": job_settings(plan, outputs, result, cache),
        "figures": result["rates"] | {name: {"value": value} for name, value in numbers.items()},
    }
    for name, most in (("confidence", 1.0), ("l2", math.inf)):  # The papers' claims of these take intervals.
        mean = mean_of(getattr(part.outcomes, name)[part.outcomes.success])
        record["figures"][f"mean_{name}"] = asdict(mean) | {"high": mean.high and min(mean.high, most)}
    kind: Any = resolve(plan.detector.spec.target)
    with_entropy = plan.settings.record_entropy and isinstance(kind, type) and issubclass(kind, FORMS_OF_EBD)
    if with_entropy:
        record["figures"] |= mean_entropies(outputs, clean, attacked, cache)
    if part.outcomes.success.any():
        row = int(np.argmax(part.outcomes.success))  # The first that worked: it is not picked for its score.
        has_view = getattr(kind, "view", None) is not Detector.view
        strip = cache.ensure(GalleryStrip(outputs.detector if has_view else None, clean, attacked, row))
        files[GALLERY] = strip.path(GALLERY).read_bytes()
        record["roc"] = detection_at(ROC_RATES, part.clean, part.adversarial).round(5).tolist()
        record["example"] = strip.read_json(NOTES) | {
            "images": key_of(attacked)[:SHORT],
            "label": int(part.outcomes.label[row]),
            "predicted": int(part.outcomes.predicted[row]),
            "flagged": [bool(scores[row] > result["threshold"]) for scores in (part.clean, part.attacked)],
        }
        if with_entropy:
            record["values"] = cache.ensure(ValueCounts(outputs.detector, clean, attacked, row)).read_json(
                NOTES
            )
    return files | {RECORD: json.dumps(record, allow_nan=False).encode()}

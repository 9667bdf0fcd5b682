"""A job's result: its metrics, and the conditions and settings that they hold under."""

from dataclasses import replace
from pathlib import PurePath
from typing import Any

from advsieve.arguments import is_own
from advsieve.cache.entries import checksum
from advsieve.cache.store import Cache
from advsieve.defaults import HANDED_DOWN
from advsieve.engine.job import JobOutputs
from advsieve.engine.model_choice import ModelChoice
from advsieve.engine.plan import Plan
from advsieve.engine.stages.files import fingerprint
from advsieve.engine.stages.images import LOCATION
from advsieve.evaluation.calibration import calibrate
from advsieve.evaluation.checks import doubts_from
from advsieve.evaluation.measurement import all_rates, attack_sizes
from advsieve.evaluation.paired import JobScores
from advsieve.evaluation.rates import is_above_chance
from advsieve.results.result import HEADLINE, Result
from advsieve.results.settings import setting_texts
from advsieve.results.text import describe
from advsieve.spec import GivenObject, ObjectSpec

SHORT = 8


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
        "upload": None if settings.upload.is_plain else str(settings.upload),
        "fpr": settings.fpr,
        "seed": settings.seed,
        "split_seed": settings.split_seed,
        "calibrate_on": settings.calibrate_on,
        "report_on": settings.report_on,
    }


def own_settings(spec: ObjectSpec, leave: tuple[str, ...] = HANDED_DOWN) -> dict[str, Any]:
    settings = {name: value for name, value in spec.settings.items() if name not in leave}
    if isinstance(spec, GivenObject) and not is_own(spec.kind):  # Two may differ in their state alone.
        settings["digest"] = spec.digest[:SHORT]
    return {"class": spec.target} | settings


def model_settings(model: ModelChoice, training_data: str | None, cache: Cache) -> dict[str, Any]:
    settings = own_settings(model.design.network) | {"mean": model.design.mean, "std": model.design.std}
    if model.settings.checkpoint:
        content = fingerprint(cache, [model.settings.checkpoint]).content[:SHORT]
        return settings | {"weights": " ".join(filter(None, [content, model.settings.checkpoint_key]))}
    if not model.needs_training:
        return settings | {"weights": model.pretrained or str(model.own_weights)[:SHORT]}
    start = model.pretrained or (model.own_weights or "")[:SHORT]
    weights = f"fine-tuned from {start}" if start else "trained"
    settings |= {"weights": weights, "training_data": training_data}
    recipe = {"training", "augmentation", "adversary"}
    return settings | model.settings.model_dump(include=recipe, exclude_none=True)


def choice_settings(plan: Plan, outputs: JobOutputs, fit_count: int, cache: Cache) -> dict[str, str]:
    """Return what decides the result beyond its conditions. Data and weights go by content, not by place."""
    sections: dict[str, Any] = {
        "dataset": own_settings(plan.dataset, LOCATION)
        | {"content": outputs.splits.unseen.files.content[:SHORT]},
        "shares": dict(plan.settings.shares),
        "detector": own_settings(plan.detector.spec),
    }
    if not (upload := plan.settings.upload).is_plain:
        sections["upload"] = upload.model_dump(exclude={"longest_side"} if upload.size == "input" else None)
    if plan.data.tables or plan.data.parquet:
        sections["dataset"]["labels"] = outputs.splits.unseen.names[:SHORT]
    if plan.settings.skip_evaluation:
        sections["samples"] = {"skipped": plan.settings.skip_evaluation}
    split = outputs.training_split
    training_data = checksum(f"{split.files.content}{split.names}".encode())[:SHORT] if split else None
    fit_images = {"fit_images": fit_count}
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
    texts = setting_texts(sections).items()
    return {name: PurePath(text).name if text.startswith(("/", "~")) else text for name, text in texts}


def make_result(plan: Plan, outputs: JobOutputs, cache: Cache) -> Result:
    """Return the result of the job that ran `plan`. `cache` is the job's, and knows its files' digests."""
    plan = replace(plan, attack=outputs.attack)
    fpr, part = plan.settings.fpr, outputs.part
    rates = {"clean_accuracy": outputs.clean_accuracy}
    rates |= all_rates(part, outputs.calibration, fpr, plan.detector.boundary) | outputs.adaptive.rates
    of_attack = plan.attack.spec.settings
    held = conditions(plan) | {"attack_method": of_attack.get("method"), "attack_norm": of_attack.get("norm")}
    doubts = outputs.doubts + doubts_from(outputs.adaptive.checks, describe(held))
    if of_attack.get("check_images") == 0:
        doubts.append(f"With attack.check_images=0, the result of {describe(held)} went without most checks.")
    positions = {name: list(images.positions) for name, images in outputs.splits.parts.items()}
    names = outputs.splits.unseen.image_names()
    headline: dict[str, Any] = {name: rates[name].value for name in HEADLINE}
    return Result(
        **headline,
        threshold=calibrate(outputs.calibration, fpr),
        above_chance=is_above_chance(rates["detection_rate"], rates["false_positive_rate"]),
        conditions=held,
        rates=rates,
        attack_sizes=attack_sizes(part.outcomes),
        timings={
            "attack_seconds": outputs.crafted.entry.seconds,
            "fit_seconds": outputs.fit_seconds,
            "scoring_seconds_an_image": float(outputs.seconds_an_image),
        },
        samples={name: len(indices) for name, indices in positions.items()},
        evaluation_indices=positions["evaluation"],
        validation_indices=positions["validation"],
        evaluation_files=[names[position] for position in positions["evaluation"]] if names else None,
        settings=choice_settings(plan, outputs, len(positions["fit"]) + len(positions["validation"]), cache),
        code=plan.code,
        checks=outputs.adaptive.checks,
        doubts=doubts,
        scores=JobScores(outputs.calibration, part.clean, part.attacked, part.outcomes.success),
        histories={"target": outputs.target.histories, "detector": outputs.detector.histories},
    )

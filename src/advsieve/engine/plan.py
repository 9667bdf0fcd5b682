"""All that a job will build, checked as far as it can be without reading data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from advsieve.arguments import validate
from advsieve.attacks import Attack
from advsieve.bundle import check_destination
from advsieve.cache.stage import code_of
from advsieve.data import Dataset, ExternalImages
from advsieve.defaults import DataInfo, with_data_defaults
from advsieve.detectors import Detector, Needs
from advsieve.engine.model_choice import ModelChoice, choose_model, with_model_classes
from advsieve.engine.objects import specify
from advsieve.engine.settings import OBJECT, Node, Samples, Settings, Upload, read_fractions, read_settings
from advsieve.errors import InputError, require
from advsieve.spec import ObjectSpec, factory_of


@dataclass(frozen=True)
class AttackChoice:
    name: str
    spec: ObjectSpec
    needs_fit: bool
    effective_eps: float | None
    has_auto_precision: bool
    needs_detector: bool
    external: ExternalImages | None = None

    def objection_to(self, upload: Upload) -> str | None:
        """Say why this attack cannot be measured on that kind of file, if it cannot."""
        if upload.is_plain:
            return None
        if self.external:
            return "its images were made and saved elsewhere"
        if self.needs_detector:
            return "it would aim at scores that saving then changes, which flatters the detector"
        if self.needs_fit and upload.size == "own":
            return "it is fitted once, at one size"
        return None


@dataclass(frozen=True)
class DetectorChoice:
    name: str
    spec: ObjectSpec
    needs: Needs
    boundary: float | None
    fitted_on_harmless_changes: bool
    own_attacks: Sequence[str]
    files: Sequence[Path]


@dataclass(frozen=True)
class Plan:
    """`fit_attack` and `fit_model` are None where the detector is fitted on no adversarial images."""

    settings: Settings
    dataset: ObjectSpec
    classes: int
    usual_samples: Samples
    model: ModelChoice
    source_model: ModelChoice
    attack: AttackChoice
    detector: DetectorChoice
    fit_model: ModelChoice | None
    fit_attack: AttackChoice | None
    code: dict[str, str]
    """Short digests of the code behind the model, the attack and the detector."""

    @cached_property
    def data(self) -> Dataset:
        """The job's one instance, so that a large folder is listed once."""
        dataset: Dataset = self.dataset.build()
        return dataset

    @property
    def models(self) -> dict[str, ModelChoice]:
        roles = {"model": self.model, "source_model": self.source_model, "fit_model": self.fit_model}
        return {role: model for role, model in roles.items() if model}

    @property
    def learns_from_training_split(self) -> bool:
        return self.detector.needs.training_split or any(each.needs_training for each in self.models.values())

    @property
    def dataset_name(self) -> str:
        return str(self.dataset.settings["name"])


def build(section: str, spec: ObjectSpec, base: type, *others: type) -> Any:
    try:
        built = spec.build()
    except InputError as error:
        raise InputError(f"{section}: {error}") from error
    require(
        isinstance(built, (base, *others)),
        f"{section}: {spec.target} must be a subclass of {base.__name__}.",
    )
    return built


def choose_attack(section: str, name: str, node: Node, settings: Settings, data: DataInfo) -> AttackChoice:
    require("pixels" not in node, f"Set pixels for the whole job, not as {section}.pixels.")
    spec = specify(section, node, data, pixels=settings.pixels, seed=settings.seed)
    attack: Attack | ExternalImages = build(section, spec, Attack, ExternalImages)
    if isinstance(attack, ExternalImages):
        return AttackChoice(name, spec, False, None, False, False, attack)
    if settings.upload.is_lossy and attack.before_compression:
        node = node | attack.before_compression
        spec = specify(section, node, data, pixels=settings.pixels, seed=settings.seed)
        attack = spec.build()
    target = getattr(attack, "target", None)
    require(
        not isinstance(target, int) or target < data.classes,
        f"{section}.target={target} is not a class: this data set has 0 to {data.classes - 1}.",
    )
    if section == "fit_attack" and attack.needs_fit:
        # A detector must not be fitted on the very perturbation that it is then scored on.
        spec = specify(section, node | {"seed": attack.seed + 1}, data, pixels=settings.pixels)
    elif not attack.is_random and spec.target.startswith("advsieve."):  # A subclass might add chance.
        spec = specify(section, node, data, pixels=settings.pixels, seed=0)
    is_auto = getattr(attack, "precision", None) == "auto"
    return AttackChoice(name, spec, attack.needs_fit, attack.effective_eps, is_auto, attack.needs_detector)


def choose_detector(name: str, node: Node, data: DataInfo, seed: int) -> DetectorChoice:
    shape = {"channels": data.channels, "size": data.size, "classes": data.classes}
    spec = specify("detector", node, data, seed=seed, **shape)
    detector: Detector = build("detector", spec, Detector)
    for path in detector.files:
        require(path.is_file(), f"detector: there is no file {path}.")
    return DetectorChoice(
        name,
        spec,
        detector.needs,
        detector.boundary,
        detector.fitted_on_harmless_changes,
        detector.own_attacks,
        detector.files,
    )


def decided_by_data(settings: Settings, data: DataInfo) -> Settings:
    """Return `settings` with each `auto` worked out, so that a job's records give the values that it used."""
    return settings.model_copy(
        update={
            section: with_data_defaults(factory_of(section, node), node, data)
            for section in ("attack", "fit_attack", "detector")
            if (node := getattr(settings, section)) and OBJECT not in node
        }
    )


def check_upload(plan: Plan) -> None:
    upload, preprocessing = plan.settings.upload, plan.model.preprocessing
    require(
        upload.is_plain or plan.settings.pixels == "uint8",
        f"A file ({upload}) holds 8-bit pixels. Leave out pixels=float, or the upload settings.",
    )
    require(
        upload.size == "input" or upload.longest_side >= preprocessing.resize,
        f"upload.longest_side={upload.longest_side} is less than the {preprocessing.resize} pixels that the "
        "model resizes a photo to. Raise it.",
    )
    for section, attack in (("attack", plan.attack), ("fit_attack", plan.fit_attack)):
        if attack and (objection := attack.objection_to(upload)):
            raise InputError(
                f"{section}={attack.name} cannot be saved as {upload}: {objection}. "
                "Choose another attack, or leave out the upload settings."
            )


def usual_eps(suggested: Node) -> Any:
    """Return the data set's budget, so that a sweep over an adaptive attack's own meets one detector."""
    return read_fractions(suggested.get("eps", "8/255"))


def make_plan(config: Node, choices: Mapping[str, str]) -> Plan:
    """`choices` names the config that was chosen for each section."""
    settings = read_settings(config)
    dataset_node = with_model_classes(settings.dataset, settings.model)
    suggested = dataset_node.pop("suggested", {})
    spec = dataset_node.get(OBJECT) or ObjectSpec.checked(
        "dataset", dataset_node, data_root=settings.data_root
    )
    dataset: Dataset = build("dataset", spec, Dataset)

    def name(section: str, node: Node) -> str:
        return choices.get(section) or str(node.get("_target_")).rpartition(".")[2]

    model = choose_model("model", name("model", settings.model), settings.model, dataset, suggested)

    def other_model(section: str, node: Node | None) -> ModelChoice:
        other = choose_model(section, name(section, node), node, dataset, suggested) if node else model
        if other == model:
            return model
        # Under one name, a transfer would pass for a white-box attack.
        return replace(other, name=f"another {other.name}") if other.name == model.name else other

    images = model.preprocessing
    kind = choices.get("dataset") or dataset.name  # `dataset.name=` changes only what it is called.
    data = DataInfo(kind, images.channels, images.size, dataset.classes, usual_eps(suggested))
    settings = decided_by_data(settings, data)
    attack = choose_attack("attack", name("attack", settings.attack), settings.attack, settings, data)
    detector = choose_detector(name("detector", settings.detector), settings.detector, data, settings.seed)
    fit_model, fit_node = other_model("fit_model", settings.fit_model), settings.fit_attack or settings.attack
    fit_name = name("fit_attack", fit_node) if settings.fit_attack else attack.name
    if attack.needs_detector and not settings.fit_attack:
        fit_name, fit_node = "pgd", {"_target_": "advsieve.attacks.PGD", "eps": usual_eps(suggested)}
    fit_attack = choose_attack("fit_attack", fit_name, fit_node, settings, data)
    require(
        not fit_attack.needs_detector,
        f"fit_attack={fit_name} needs the detector that is to be fitted on it. Choose another attack.",
    )
    require(
        settings.calibrate_on == "unseen" or not (detector.needs.fitting or detector.needs.target),
        f"calibrate_on=train is for detectors that learn nothing and do not read the target, unlike "
        f"{detector.name}. Leave it at unseen.",
    )
    if settings.export:
        check_destination(settings.export)
    source_model = other_model("source_model", settings.source_model)
    require(
        source_model is model or not attack.external,
        "Images that were made elsewhere are not crafted here. Leave out source_model.",
    )
    used = [model, source_model, fit_model] if detector.needs.adversarial_images else [model, source_model]
    found = dataset.settled(trains=any(each.needs_training for each in used))
    specs = {"model": model.design.network, "attack": attack.spec, "detector": detector.spec}
    plan = Plan(
        settings,
        replace(spec, settings=spec.settings | found),
        dataset.classes,
        validate(Samples, suggested.get("samples", {}), "dataset.suggested.samples"),
        model,
        source_model,
        attack,
        detector,
        fit_model if detector.needs.adversarial_images else None,
        fit_attack if detector.needs.adversarial_images else None,
        {name: code_of(each)[:8] for name, each in specs.items()},
    )
    check_upload(plan)
    return plan

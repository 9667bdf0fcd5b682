"""From a caller's objects to plans. Names and defaults come from the YAML files that Hydra reads too."""

import re
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self

import torch
import yaml

from advsieve.api.session import Session
from advsieve.attacks import Attack
from advsieve.attacks.checks import count_classes
from advsieve.cache.code import digest_of
from advsieve.config.locations import CONF, choices
from advsieve.config.presets import preset
from advsieve.data.memory import HeldDataset, HeldSplit, hold
from advsieve.defaults import default_settings
from advsieve.detectors import Detector
from advsieve.engine.objects import full_name
from advsieve.engine.plan import Plan, make_plan
from advsieve.engine.settings import OBJECT, Node
from advsieve.errors import require
from advsieve.models.target import as_target
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import frozen_copy
from advsieve.spec import GivenObject, resolve

OF_THE_COMMAND = ("defaults", "hydra")
NOT_FROM_PYTHON = {
    "attack": "evaluate takes attacks=",
    "detector": "evaluate takes detectors=",
    "bit_depth": "pass EBD(bit_depth=...)",
    "export": "use advsieve.fit, and save its result",
    "scale": "give samples=",
    "data_root": "pass the data",
}


def merged(usual: Node, given: Node) -> Node:
    both = {
        key
        for key in usual.keys() & given.keys()
        if all(isinstance(each[key], dict) for each in (usual, given))
    }
    return usual | given | {key: merged(usual[key], given[key]) for key in both}


def resolved(value: Any, config: Node) -> Any:
    """Follow each `${dotted.key}`, the one kind of reference that these configs have."""
    if isinstance(value, dict):
        return {key: resolved(inner, config) for key, inner in value.items()}
    if isinstance(value, str) and (match := re.fullmatch(r"\$\{([\w.]+)\}", value)):
        return resolved(reduce(dict.__getitem__, match[1].split("."), config), config)
    return value


def chosen(group: str, choice: Any, base: type, config: Node) -> tuple[str, Node]:
    """Return the name and the config of an attack or a detector."""
    if isinstance(choice, str):
        require(
            choice in choices(group),
            f"There is no {group} named {choice}. Choose from: {', '.join(choices(group))}.",
        )
        node = preset(group, choice)
        return choice, resolved(merged(default_settings(resolve(node["_target_"])), node), config)
    require(
        isinstance(choice, base),
        f"Each {group} must be a name, or an instance of advsieve.{group}s.{base.__name__}, not {choice!r}.",
    )
    target = full_name(type(choice))
    shipped = [name for name in choices(group) if preset(group, name)["_target_"] == target]
    # Of the configs that build a class, the one that changes least goes by its name.
    name = min(shipped, key=lambda name: len(preset(group, name)), default=type(choice).__name__)
    return name, {"_target_": target, OBJECT: choice}


def given_model(model: TunedModel) -> Node:
    target = as_target(frozen_copy(model.module)).cpu()
    snapshot, kind = target.network, type(target.network)
    spec = GivenObject(
        full_name(kind), {}, kind, lambda: frozen_copy(snapshot).requires_grad_(), digest_of(snapshot)
    )
    mean, std = target.mean.flatten().tolist(), target.std.flatten().tolist()
    return {"_target_": spec.target, "name": kind.__name__, "mean": mean, "std": std, OBJECT: spec}


def held(data: Any, model: TunedModel, needs_labels: bool) -> HeldSplit:
    def classify(images: torch.Tensor) -> torch.Tensor:
        model.probe(images)  # It names a model that cannot take such images.
        return model.logits(images).argmax(1)

    is_pair = isinstance(data, tuple | list) and len(data) == 2
    images, labels = data if is_pair else (data, None)
    return hold(images, labels, None if needs_labels else classify)


def given_dataset(name: str, splits: dict[str, HeldSplit], session: Session) -> Node:
    shape = splits["test"].shape
    for split in splits.values():
        require(split.shape == shape, f"The training images have the shape {split.shape}, not {shape}.")
        classes = count_classes(session.model, torch.zeros(1, *shape), split.labels)
    make = partial(
        HeldDataset,
        name=name,
        data_root=session.workdir.path,
        splits=splits,
        channels=shape[0],
        size=shape[1],
        classes=classes,
    )
    spec = GivenObject(full_name(HeldDataset), {"name": name}, HeldDataset, make, digest_of(HeldDataset))
    usual = preset("dataset", name) or preset("dataset", "folder")
    return {"_target_": spec.target, OBJECT: spec, "suggested": usual["dataset"]["suggested"]}


@dataclass(frozen=True)
class Planner:
    """`config` has a job's settings but for its attack and its detector, and `names` its choices' names."""

    config: Node
    names: dict[str, str]

    @classmethod
    def of(cls, session: Session, data: Any, settings: Node, *, needs_labels: bool = True) -> Self:
        for key, remedy in NOT_FROM_PYTHON.items():
            require(
                key not in settings,
                f"{key} is a setting of the command line. In Python, {remedy}.",
            )
        usual = yaml.safe_load((CONF / "config.yaml").read_bytes())
        config, splits = {key: usual[key] for key in usual.keys() - OF_THE_COMMAND}, {}
        for split, given in (("test", data), ("train", settings.pop("training_data", None))):
            if given is not None:
                splits[split] = held(given, session.model, needs_labels)
        config |= {
            "dataset": given_dataset(str(settings.pop("dataset", "images")), splits, session),
            "model": given_model(session.model),
            "trainer": preset("trainer", "cpu" if session.model.device.type == "cpu" else "gpu"),
            "workdir": session.workdir.path,
            "data_root": session.workdir.path,
            "study": session.study or usual["study"],
        }
        for role in ("source_model", "fit_model"):
            if (other := settings.pop(role, None)) is not None:
                config[role] = given_model(TunedModel(other))
        config, names = merged(config, settings), {}
        if config.get("fit_attack") is not None:
            names["fit_attack"], config["fit_attack"] = chosen("attack", config["fit_attack"], Attack, config)
        return cls(config, names)

    def plan(self, attack: str | Attack, detector: str | Detector) -> Plan:
        config, names = dict(self.config), dict(self.names)
        names["attack"], config["attack"] = chosen("attack", attack, Attack, config)
        names["detector"], config["detector"] = chosen("detector", detector, Detector, config)
        return make_plan(config, names)

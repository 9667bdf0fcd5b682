"""From a model's config to a target's design, its preprocessing, and the stage that gives its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from advsieve.arguments import parameters_of, validate
from advsieve.cache.code import digest_of
from advsieve.data import Dataset
from advsieve.data.images import Preprocessing
from advsieve.engine.settings import OBJECT, ModelSettings, Node
from advsieve.errors import require
from advsieve.models.design import TargetDesign
from advsieve.models.origin import origin_of_weights
from advsieve.models.timm_models import is_bare_architecture, pretrained_settings
from advsieve.spec import GivenObject, ObjectSpec, factory_of

TIMM_NETWORK = "advsieve.models.timm_network"


@dataclass(frozen=True)
class ModelChoice:
    name: str
    settings: ModelSettings
    design: TargetDesign
    preprocessing: Preprocessing
    pretrained: str | None
    needs_training: bool
    own_weights: str | None = None
    """A digest of the weights that the model comes with, as one that is loaded from a file does."""

    @property
    def is_given(self) -> bool:
        return isinstance(self.design.network, GivenObject)

    @property
    def may_misfit(self) -> bool:
        """Say whether it was trained elsewhere, under settings that timm's record does not vouch for."""
        is_changed = (
            self.settings.checkpoint or self.settings.mean is not None or self.settings.std is not None
        )
        return not self.needs_training and bool(is_changed or self.own_weights)


def per_channel(key: str, values: Sequence[float] | float, channels: int) -> list[float]:
    listed = [values] if isinstance(values, float) else list(values)
    require(len(listed) in (1, channels), f"{key} needs one number, or one for each of {channels} channels.")
    return listed * (channels // len(listed))


def for_size(value: Any, size: int) -> Any:
    """Work out each `{of_size, least}`, which a data set suggests where it cannot know the input size."""
    if not isinstance(value, dict):
        return value
    if value.keys() == {"of_size", "least"}:
        return max(value["least"], round(value["of_size"] * size))
    return {key: for_size(inner, size) for key, inner in value.items()}


def split_settings(section: str, node: Node) -> tuple[Node, Node]:
    """Return the job's settings of a model, and the arguments of its `_target_`."""
    own = {key: value for key, value in node.items() if key in ModelSettings.model_fields}
    network = {key: value for key, value in node.items() if key not in own} | dict(own.get("arguments") or {})
    if str(node.get("_target_")).startswith("advsieve."):
        return own, network
    parameters = parameters_of(factory_of(section, node))
    if (pretrained := own.pop("pretrained", None)) is not None:
        network["pretrained"] = pretrained
    if "name" in parameters and "name" in own:
        network.setdefault("name", own["name"])
    for key in parameters.keys() & ModelSettings.model_fields.keys() - network.keys():
        require(
            parameters[key].default is not parameters[key].empty or key in ("name", "pretrained"),
            f"{section}.{key} is a setting of the job. "
            f"Give {node['_target_']} its own as +{section}.arguments.{key}=VALUE.",
        )
    return own, network


def own_weights(section: str, network: ObjectSpec, retrain: bool | None) -> str | None:
    """Return a digest of the weights that a user's model comes with, if it does."""
    origin, built = origin_of_weights(network)
    require(
        origin != "unclear" or retrain is not None,
        f"{network.target} gives some of the same weights whatever the seed, so it may be trained already. "
        f"Set {section}.retrain=true to train it, or {section}.retrain=false to use it as it is.",
    )
    require(
        origin != "random" or retrain is not False,
        f"{network.target} gives random weights. Give {section}.checkpoint, or leave out {section}.retrain.",
    )
    return None if origin == "random" else digest_of(built)


def timm_record(section: str, name: str, network: Node, dataset: Dataset) -> Node:
    record = pretrained_settings(name)
    require(
        record["num_classes"] == dataset.classes or dataset.pretrained_use == "fine_tuned",
        f"timm's {name} has {record['num_classes']} classes, and {dataset.name} has "
        f"{dataset.classes}. Choose weights whose name ends in in1k.",
    )
    require(
        network.keys() <= {"_target_", "architecture", "stem"}
        and name.startswith(network.get("architecture", "")),
        f"The weights {name} fix the network. To change it, also set {section}.pretrained=null.",
    )
    return record


def timm_input(record: Node, dataset: Dataset) -> tuple[Preprocessing, Sequence[float], Sequence[float]]:
    """Return the preprocessing, mean and deviation for weights that timm has a `record` of."""
    size, squash = record["input_size"][-1], record["crop_mode"] == "squash"
    own = Preprocessing(
        dataset.channels, size, int(size / record["crop_pct"]), record["interpolation"], squash
    )
    mean, std = (
        values if len(values) == dataset.channels else [fmean(values)]
        for values in (record["mean"], record["std"])
    )
    return dataset.preprocessing(own, is_fixed=record["fixed_input_size"]), mean, std


def choose_model(section: str, name: str, node: Node, dataset: Dataset, suggested: Node) -> ModelChoice:
    """The data set says whether timm's weights are used as they are, fine-tuned, or not at all."""
    usual = {key: suggested.get(key) for key in ("training", "augmentation")}
    given = node.get(OBJECT)
    own, network = ({"name": node["name"]}, {}) if given else split_settings(section, node)
    settings: ModelSettings = validate(ModelSettings, for_size(usual | own, dataset.size), section)
    if given:
        design = TargetDesign(given, [0.0], [1.0])
        return ModelChoice(node["name"], settings, design, dataset.preprocessing(), None, False, given.digest)
    require(
        settings.checkpoint is None or settings.checkpoint.is_file(),
        f"{section}.checkpoint: there is no file {settings.checkpoint}. Give safetensors or a state dict.",
    )
    pretrained = settings.pretrained if dataset.pretrained_use else None
    if pretrained and settings.checkpoint and is_bare_architecture(pretrained):
        pretrained = None  # The user has trained an architecture that timm has no weights for.
    mean: Sequence[float]
    std: Sequence[float]
    preprocessing, mean, std = dataset.preprocessing(), dataset.mean, dataset.std
    if pretrained:
        preprocessing, mean, std = timm_input(timm_record(section, pretrained, network, dataset), dataset)
        network = {"_target_": TIMM_NETWORK, "architecture": pretrained}
    shape = {"channels": dataset.channels, "size": preprocessing.size}
    design = TargetDesign(
        ObjectSpec.checked(section, network, classes=dataset.classes, num_classes=dataset.classes, **shape),
        per_channel(f"{section}.mean", mean if settings.mean is None else settings.mean, dataset.channels),
        per_channel(f"{section}.std", std if settings.std is None else settings.std, dataset.channels),
    )
    is_ready = settings.checkpoint or (pretrained and dataset.pretrained_use == "as_they_are")
    require(
        not (is_ready and settings.retrain),
        f"{section}.retrain is for a _target_ that comes with weights, not for a checkpoint or timm's.",
    )
    weights = None
    if not is_ready and not design.network.target.startswith("advsieve."):
        weights = own_weights(section, design.network, settings.retrain)
    trains = not is_ready and bool(settings.retrain or not weights)
    return ModelChoice(settings.name or name, settings, design, preprocessing, pretrained, trains, weights)

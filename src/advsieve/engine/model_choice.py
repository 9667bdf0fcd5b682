"""From a model's config to a target's design, its preprocessing, and the stage that gives its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from advsieve.arguments import validate
from advsieve.data import Dataset
from advsieve.data.images import Preprocessing
from advsieve.engine.settings import ModelSettings, Node
from advsieve.errors import require
from advsieve.models.design import TargetDesign
from advsieve.models.timm_models import is_bare_architecture, pretrained_settings
from advsieve.spec import ObjectSpec

TIMM_NETWORK = "advsieve.models.timm_network"


@dataclass(frozen=True)
class ModelChoice:
    name: str
    settings: ModelSettings
    design: TargetDesign
    preprocessing: Preprocessing
    pretrained: str | None
    needs_training: bool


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


def without_timm(node: Node) -> Node:
    """Let a user's `_target_` replace timm's network, and with it what only describes that one."""
    target = str(node.get("_target_", "advsieve."))
    if target.startswith("advsieve.") or not node.get("pretrained"):
        return node
    kept = {key: value for key, value in node.items() if key not in ("architecture", "stem", "pretrained")}
    return kept | {"name": target.rpartition(".")[2]}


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
    node = without_timm(node)
    usual = {key: suggested.get(key) for key in ("training", "augmentation")}
    own = {key: value for key, value in node.items() if key in ModelSettings.model_fields}
    settings: ModelSettings = validate(ModelSettings, for_size(usual | own, dataset.size), section)
    require(
        settings.checkpoint is None or settings.checkpoint.is_file(),
        f"{section}.checkpoint: there is no file {settings.checkpoint}. Give safetensors or a state dict.",
    )
    network = {key: value for key, value in node.items() if key not in own}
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
    return ModelChoice(settings.name or name, settings, design, preprocessing, pretrained, not is_ready)

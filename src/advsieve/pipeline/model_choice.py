"""From a model's config to a target's design, its preprocessing, and the stage that gives its weights."""

from dataclasses import dataclass

from advsieve.blueprint import Blueprint, validate
from advsieve.data import Dataset
from advsieve.data.images import Preprocessing
from advsieve.errors import require
from advsieve.models.design import TargetDesign
from advsieve.models.timm_models import pretrained_settings
from advsieve.pipeline.settings import ModelSettings, Node

TIMM_NETWORK = "advsieve.models.timm_network"


@dataclass(frozen=True)
class ModelChoice:
    name: str
    settings: ModelSettings
    design: TargetDesign
    preprocessing: Preprocessing
    pretrained: str | None

    @property
    def needs_training(self) -> bool:
        return not (self.settings.checkpoint or self.pretrained)


def per_channel(key: str, values: list[float] | tuple[float, ...] | float, channels: int) -> list[float]:
    listed = [values] if isinstance(values, float) else list(values)
    require(len(listed) in (1, channels), f"{key} needs one number, or one for each of {channels} channels.")
    return listed * (channels // len(listed))


def choose_model(section: str, name: str, node: Node, dataset: Dataset, suggested: Node) -> ModelChoice:
    """Timm's weights are used on the data set that they were trained on; on any other a model is trained."""
    usual = {key: suggested.get(key) for key in ("training", "augmentation")}
    own = {key: value for key, value in node.items() if key in ModelSettings.model_fields}
    settings: ModelSettings = validate(ModelSettings, usual | own, section)
    require(
        settings.checkpoint is None or settings.checkpoint.is_file(),
        f"{section}.checkpoint: there is no file {settings.checkpoint}. Give safetensors or a state dict.",
    )
    network = {key: value for key, value in node.items() if key not in own}
    pretrained = settings.pretrained if dataset.has_pretrained_models else None
    mean, std = dataset.mean, dataset.std
    preprocessing = Preprocessing(dataset.channels, dataset.size, int(dataset.size / dataset.crop_share))
    if pretrained:
        record = pretrained_settings(pretrained)
        require(
            record["num_classes"] == dataset.classes,
            f"timm's {pretrained} has {record['num_classes']} classes, and {dataset.name} has "
            f"{dataset.classes}. Choose weights whose name ends in in1k.",
        )
        require(
            network.keys() <= {"_target_", "architecture", "stem"}
            and pretrained.startswith(network.get("architecture", "")),
            f"The weights {pretrained} fix the network. To change it, also set {section}.pretrained=null.",
        )
        network = {"_target_": TIMM_NETWORK, "architecture": pretrained}
        mean, std, size = record["mean"], record["std"], record["input_size"][-1]
        resize, squash = int(size / record["crop_pct"]), record["crop_mode"] == "squash"
        preprocessing = Preprocessing(dataset.channels, size, resize, record["interpolation"], squash)
    design = TargetDesign(
        Blueprint.checked(
            section, network, channels=dataset.channels, classes=dataset.classes, size=preprocessing.size
        ),
        per_channel(f"{section}.mean", mean if settings.mean is None else settings.mean, dataset.channels),
        per_channel(f"{section}.std", std if settings.std is None else settings.std, dataset.channels),
    )
    return ModelChoice(settings.name or name, settings, design, preprocessing, pretrained)

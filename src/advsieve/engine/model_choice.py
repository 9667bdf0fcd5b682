"""From a model's config to a target's design, its preprocessing, and the stage that gives its weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import torch

from advsieve.arguments import parameters_of, validate
from advsieve.cache.code import digest_of
from advsieve.data import Dataset
from advsieve.data.images import Preprocessing
from advsieve.engine.settings import OBJECT, ModelSettings, Node
from advsieve.errors import require
from advsieve.models.design import TargetDesign
from advsieve.models.exported import ExportedModel
from advsieve.models.files import FROM_FILE, from_file, sha256_of
from advsieve.models.huggingface import HUGGINGFACE, HubModel
from advsieve.models.origin import behaviour_of, origin_of_weights
from advsieve.models.timm_models import is_bare_architecture, pretrained_settings
from advsieve.spec import GivenObject, ObjectSpec, factory_of
from advsieve.workdir import absolute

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
    published: HubModel | None = None

    @property
    def origin(self) -> HubModel | str | None:
        """The hub's model, or the name of timm's weights, that it starts from."""
        return self.published or self.pretrained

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


@dataclass(frozen=True)
class ModelSource:
    """What one source of models settles before a job's own settings apply. `node` builds the network."""

    node: Node
    preprocessing: Preprocessing
    mean: Sequence[float]
    std: Sequence[float]
    name: str | None = None
    pretrained: str | None = None
    published: HubModel | None = None
    own_weights: str | None = None


def timm_input(record: Node, channels: int) -> tuple[Preprocessing, Sequence[float], Sequence[float]]:
    """Return the preprocessing, mean and deviation for weights that timm has a `record` of."""
    _, height, width = record["input_size"]
    mean, std = (
        values if len(values) == channels else [fmean(values)] * channels
        for values in (record["mean"], record["std"])
    )
    preprocessing = Preprocessing(
        channels,
        height,
        int(height / record["crop_pct"]),
        record["interpolation"],
        squash=record["crop_mode"] == "squash",
        width=None if width == height else width,
        border=tuple(round(255 * value) for value in mean) if record["crop_mode"] == "border" else None,
    )
    return preprocessing, mean, std


def from_code(section: str, node: Node, settings: ModelSettings, dataset: Dataset) -> ModelSource:
    """The data set says whether timm's weights are used as they are, fine-tuned, or not at all."""
    name = settings.pretrained if dataset.pretrained_use else None
    # With a checkpoint, the user may have trained an architecture that timm has no weights for.
    if not name or (settings.checkpoint and is_bare_architecture(name)):
        return ModelSource(node, dataset.preprocessing(), dataset.mean, dataset.std)
    record = timm_record(section, name, node, dataset)
    own, mean, std = timm_input(record, dataset.channels)
    preprocessing = dataset.preprocessing(own, is_fixed=record["fixed_input_size"])
    return ModelSource(
        {"_target_": TIMM_NETWORK, "architecture": name}, preprocessing, mean, std, pretrained=name
    )


def from_model_file(section: str, node: Node, settings: ModelSettings, dataset: Dataset) -> ModelSource:
    """An exported model tells its input size. Nothing in the file tells its normalisation."""
    require(node.get("path"), f"{section}=file needs {section}.path=FILE, from torch.export or TorchScript.")
    path, preprocessing = absolute(node["path"]), dataset.preprocessing()
    model = from_file(path)
    channels, height, width = model.input_shape if isinstance(model, ExportedModel) else (None, None, None)
    if channels in (1, 3) and height and width:
        resize = int(height / dataset.crop_share)
        own = Preprocessing(channels, height, resize, width=None if width == height else width)
        preprocessing = replace(dataset.preprocessing(own, is_fixed=True), channels=channels)
    mean, std = (
        values if len(values) == preprocessing.channels else [fmean(values)]
        for values in (dataset.mean, dataset.std)
    )
    digest = sha256_of(path)
    node = node | {"path": str(path), "sha256": digest}
    return ModelSource(node, preprocessing, mean, std, settings.name or path.name, own_weights=digest)


def from_hub(section: str, node: Node, settings: ModelSettings, dataset: Dataset) -> ModelSource:
    """A model of `transformers` brings its preprocessing, and names for its outputs."""
    published, names = HubModel(str(settings.name)), list(dataset.class_names())
    config, labels = published.config(), published.labels()
    require(
        len(labels) == dataset.classes or settings.retrain or settings.checkpoint,
        f"{published.name} has {len(labels)} classes, and {dataset.name} has {dataset.classes}. Choose the "
        f"data set that it was trained for, or fine-tune it with {section}.retrain=true.",
    )
    found = published.processing(config.get("num_channels", 3))
    node = node | {"config": config, "is_bgr": found.is_bgr}
    if names != labels and sorted(names) == sorted(labels):
        node["outputs"] = [labels.index(name) for name in names]
    own = found.preprocessing
    preprocessing = replace(dataset.preprocessing(own, is_fixed=True), channels=own.channels)
    network = ModelSource(node, preprocessing, found.mean, found.std, published.title)
    if settings.checkpoint:
        return network
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)  # A bare backbone is given a random head.
        digest = digest_of(published.weights(config, len(labels), keeps_head=not settings.retrain))
    return replace(network, published=published, own_weights=digest)


SOURCES = {FROM_FILE: from_model_file, HUGGINGFACE: from_hub}


def with_model_classes(dataset: Node, model: Node) -> Node:
    """Return the data set's config, with a trained hub model's labels as its `classes` if those are open."""
    is_open = "classes" in dataset and dataset["classes"] is None
    if (
        is_open
        and model.get("_target_") == HUGGINGFACE
        and not (model.get("retrain") or model.get("checkpoint"))
    ):
        labels = HubModel(str(model.get("name"))).labels()
        if labels[0] != "LABEL_0":  # What `transformers` calls a class that was given no name.
            return dataset | {"classes": labels}
    return dict(dataset)


def choose_model(section: str, name: str, node: Node, dataset: Dataset, suggested: Node) -> ModelChoice:
    """Return the model that `node` describes, for `dataset`, whose `suggested` settings fill any gaps."""
    usual = {key: suggested.get(key) for key in ("training", "augmentation")}
    given = node.get(OBJECT)
    own, arguments = ({"name": node["name"]}, {}) if given else split_settings(section, node)
    settings: ModelSettings = validate(ModelSettings, for_size(usual | own, dataset.size), section)
    if given:
        design = TargetDesign(given, node["mean"], node["std"])
        return ModelChoice(node["name"], settings, design, dataset.preprocessing(), None, False, given.digest)
    require(
        settings.checkpoint is None or settings.checkpoint.is_file(),
        f"{section}.checkpoint: there is no file {settings.checkpoint}. Give safetensors or a state dict.",
    )
    network = SOURCES.get(str(node.get("_target_")), from_code)(section, arguments, settings, dataset)
    preprocessing, channels = network.preprocessing, network.preprocessing.channels
    offered = {"classes": dataset.classes, "num_classes": dataset.classes, "size": preprocessing.size}
    design = TargetDesign(
        ObjectSpec.checked(section, network.node, channels=channels, **offered),
        per_channel(f"{section}.mean", network.mean if settings.mean is None else settings.mean, channels),
        per_channel(f"{section}.std", network.std if settings.std is None else settings.std, channels),
    )
    if not design.network.target.startswith("advsieve."):
        design = replace(design, behaviour=behaviour_of(design.network, preprocessing.shape))
    is_ready = settings.checkpoint or (network.pretrained and dataset.pretrained_use == "as_they_are")
    require(
        not (is_ready and settings.retrain),
        f"{section}.retrain is for a _target_ that comes with weights, not for a checkpoint or timm's.",
    )
    weights = network.own_weights
    if not is_ready and not design.network.target.startswith("advsieve."):
        weights = own_weights(section, design.network, settings.retrain)
    trains = not is_ready and bool(settings.retrain or not weights)
    require(
        trains or settings.checkpoint or not settings.adversary,
        f"{section}.adversary is for a model that the job trains, and this one is used as it is. "
        f"Leave it out, or have the model trained with {section}.retrain=true or {section}.pretrained=null.",
    )
    name = network.name or settings.name or name
    return ModelChoice(
        name, settings, design, preprocessing, network.pretrained, trains, weights, network.published
    )

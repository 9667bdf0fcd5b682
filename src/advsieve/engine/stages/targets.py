"""The target's weights, from a checkpoint, from a hub or from training, and its answers on clean images."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from advsieve.attacks.adversarial_training import Adversary
from advsieve.cache.entries import Draft, Entry
from advsieve.cache.loaded import load_once
from advsieve.cache.shards import Layout, Producer, ReadingProducer, ShardedStage
from advsieve.cache.stage import Stage
from advsieve.engine.stages.files import UserFiles
from advsieve.engine.stages.images import Source
from advsieve.engine.stages.learning import HISTORY, WEIGHTS, History, LearningStage, Training
from advsieve.errors import require
from advsieve.models.design import TargetDesign
from advsieve.models.huggingface import HubModel
from advsieve.models.target import Target
from advsieve.models.timm_models import pretrained_weights, timm_options
from advsieve.models.tuned import TunedModel
from advsieve.models.weights import load_weights, read_checkpoint, serialize
from advsieve.rank import Rank
from advsieve.training.classification import Augmentation, Classify
from advsieve.training.task import Recipe, TrainingTask


@dataclass(frozen=True)
class StoredTarget:
    design: TargetDesign
    entry: Entry

    @property
    def weights(self) -> Path:
        return self.entry.path(WEIGHTS)

    @property
    def histories(self) -> list[History]:
        return list(self.entry.read_json(HISTORY)) if HISTORY in self.entry.checksums else []

    def load(self, device: torch.device) -> TunedModel:
        return load_once(self, device, lambda: TunedModel(self.design.load(self.weights).to(device)))


@dataclass(frozen=True)
class FitCheck(Stage):
    """Tries a model on blank images before anything is trained. Cached, as a large one is slow to build."""

    design: TargetDesign
    shape: tuple[int, ...]
    classes: int

    kind = "data"

    def outputs(self) -> list[str]:
        return []

    def run(self, draft: Draft, rank: Rank) -> None:
        self.design.check_fit(self.shape, self.classes)


def with_weights(
    design: TargetDesign,
    origin: UserFiles | HubModel | str | None,
    *,
    keeps_head: bool,
    key: str | None = None,
) -> Target:
    """`origin` is a checkpoint, a model of the hub, the name of timm's weights, or None for its own."""
    target, settings = design.build(), design.network.settings
    if isinstance(origin, UserFiles):
        load_weights(
            target.network, read_checkpoint(origin.paths[0], key), f"The checkpoint {origin.paths[0]}"
        )
    elif isinstance(origin, HubModel):
        weights = origin.weights(settings["config"], settings["classes"], keeps_head=keeps_head)
        load_weights(target.network, weights, origin.name)
    elif origin:
        options = timm_options(origin, settings["channels"], settings["classes"], settings["size"])
        load_weights(target.network, pretrained_weights(origin, **options), f"timm's {origin}")
    return target


@dataclass(frozen=True)
class ImportedTarget(Stage):
    """A target that is used as it was trained elsewhere."""

    design: TargetDesign
    origin: UserFiles | HubModel | str | None
    own_weights: str | None = None
    checkpoint_key: str | None = None

    kind = "targets"

    def outputs(self) -> list[str]:
        return [WEIGHTS]

    def run(self, draft: Draft, rank: Rank) -> None:
        network = with_weights(self.design, self.origin, keeps_head=True, key=self.checkpoint_key).network
        draft.write(WEIGHTS, serialize(network.state_dict()))

    def confirm(self) -> None:
        if isinstance(self.origin, UserFiles):
            self.origin.confirm()


@dataclass(frozen=True)
class TrainedTarget(LearningStage):
    """With an `origin` it starts from those weights, and from a new last layer if the classes differ."""

    design: TargetDesign
    source: Source
    recipe: Recipe
    augmentation: Augmentation
    adversary: Adversary | None
    origin: HubModel | str | None
    own_weights: str | None

    kind = "targets"

    def learn(self, training: Training) -> nn.Module:
        split, target = self.source.open(), with_weights(self.design, self.origin, keeps_head=False)
        make_task = self.adversary.task if self.adversary else TrainingTask
        training.train(
            target, make_task(Classify(self.augmentation), [split.images, split.labels]), self.recipe
        )
        accuracy, chance = training.histories[0][-1]["training_accuracy"], 1 / len(split.labels.unique())
        require(
            accuracy > min(1.25 * chance, chance + 0.05),
            f"{self.name} did not learn: it ended at {accuracy:.1%} on its training images. "
            "Lower model.training.learning_rate, or raise model.training.epochs.",
        )
        return target.network

    def confirm(self) -> None:
        self.source.files.confirm()


@dataclass(frozen=True)
class Predictions(ShardedStage):
    """The target's answer on each of all the unseen images."""

    target: StoredTarget
    source: Source
    count: int

    kind = "predictions"
    activity = "Measuring clean accuracy"

    @property
    def layout(self) -> Layout:
        return Layout.for_images(self.count, self.source.preprocessing.size)

    def producer(self, device: torch.device) -> Producer:
        target, split = self.target.load(device), self.source.open()

        def predict(rows: Tensor, images: Tensor) -> dict[str, Tensor]:
            target.probe(images)
            return {"predicted": target.logits(images).argmax(1), "label": split.labels[rows]}

        return ReadingProducer(split.images, predict)

    def confirm(self) -> None:
        self.source.files.confirm()

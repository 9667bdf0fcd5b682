"""What the stages that train share: seeding, and a checkpoint in the stage's own folder."""

import logging
from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from torch import nn

from advsieve.cache.entries import Draft
from advsieve.cache.stage import UNKEYED, Placement, Stage
from advsieve.models.weights import serialize
from advsieve.randomness import reseed, seeded
from advsieve.rank import Rank
from advsieve.training.task import Recipe, TrainingPrecision, TrainingTask

WEIGHTS, HISTORY = "weights.safetensors", "history.json"

logger = logging.getLogger(__name__)

History = list[dict[str, float]]


@dataclass(frozen=True)
class TrainingSetup:
    """How the hardware sways a training: each of these changes its rounding, and `ranks` also its dropout."""

    precision: TrainingPrecision
    device_type: str
    ranks: int


@dataclass(frozen=True)
class LatestCheckpoint:
    draft: Draft
    name: str

    def save(self, content: bytes) -> None:
        previous = self.latest()
        if self.draft.write(self.name, content) != previous and previous:
            previous.unlink()

    def latest(self) -> Path | None:
        return self.draft.files().get(self.name)


@dataclass
class Training:
    """Trains the networks of one stage in turn, and stores the outcome."""

    draft: Draft
    rank: Rank
    seed: int
    precision: TrainingPrecision | None
    title: str
    histories: list[History] = field(default_factory=list)

    def train(self, network: nn.Module, task: TrainingTask, recipe: Recipe) -> None:
        from advsieve.training.trainer import train  # Lightning takes seconds to import.

        assert self.precision, "A detector that trains must declare Needs(training=True)."
        if self.rank.index == 0:
            logger.info("%s for %d epochs on %d examples.", self.title, recipe.epochs, len(task.training[0]))
        history = train(
            network,
            task,
            recipe,
            seed=self.seed,
            precision=self.precision,
            rank=self.rank,
            checkpoints=LatestCheckpoint(self.draft, f"checkpoint-{len(self.histories)}.ckpt"),
            title=self.title,
        )
        self.histories.append(history)
        # What follows draws the same numbers whether this training ran now or before a restart.
        reseed(self.seed + len(self.histories), self.rank.device)

    def store(self, module: nn.Module) -> None:
        if self.rank.index == 0:
            self.draft.write(WEIGHTS, serialize(module.state_dict()))
            self.draft.write_json(HISTORY, self.histories)


@dataclass(frozen=True, kw_only=True)
class LearningStage(Stage):
    """A stage that ends in weights. `setup` is None if it trains no network to get them."""

    seed: int
    setup: TrainingSetup | None
    name: str = field(metadata=UNKEYED)

    @property
    def placement(self) -> Placement:
        return "training" if self.setup else "coordinator"

    def outputs(self) -> list[str]:
        return [WEIGHTS, HISTORY]

    @abstractmethod
    def learn(self, training: Training) -> nn.Module:
        """Return the module whose weights are to be stored."""

    def run(self, draft: Draft, rank: Rank) -> None:
        precision = self.setup.precision if self.setup else None
        training = Training(draft, rank, self.seed, precision, f"Training {self.name}")
        with seeded(self.seed, rank.device):  # Every rank starts from the same weights.
            training.store(self.learn(training))

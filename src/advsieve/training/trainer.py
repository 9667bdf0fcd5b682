"""Running Lightning inside ranks that are already started, with a checkpoint after every epoch."""

import io
import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins import TorchCheckpointIO
from torch import nn

from advsieve.arithmetic import exact
from advsieve.errors import require
from advsieve.rank import Rank
from advsieve.training.batches import loader
from advsieve.training.module import TaskModule
from advsieve.training.placement import placement
from advsieve.training.task import Recipe, TrainingPrecision, TrainingTask
from advsieve.training.turns import Turns


class Checkpoints(Protocol):
    """Where the latest epoch is kept, so that a stopped run goes on from it."""

    def save(self, content: bytes) -> None:
        """Keep `content` in place of the last checkpoint."""

    def latest(self) -> Path | None:
        """Return the last checkpoint's file, if there is one."""


class StoredCheckpointIO(TorchCheckpointIO):
    """Hands Lightning's checkpoints to `checkpoints`, whatever path it names."""

    def __init__(self, checkpoints: Checkpoints) -> None:
        self.checkpoints = checkpoints

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        self.checkpoints.save(content.getvalue())


class EpochKeeper(Callback):
    """Shows progress, and closes and stores each epoch."""

    def __init__(self, module: TaskModule, title: str) -> None:
        self.module, self.title = module, title
        self.on_sigterm = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Lightning's handler talks to the other ranks, and hangs if they have gone.
        if signal.getsignal(signal.SIGTERM) is not self.on_sigterm:
            signal.signal(signal.SIGTERM, self.on_sigterm)
        steps = int(trainer.estimated_stepping_batches)
        self.bar = self.module.rank.progress(self.title, steps, "step", trainer.global_step)

    def on_train_batch_end(self, *arguments: Any) -> None:
        self.bar.update()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        record = self.module.close_epoch()
        self.bar.set_postfix(
            accuracy=record.get("validation_accuracy", record["training_accuracy"]), refresh=False
        )
        trainer.save_checkpoint("latest", weights_only=False)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()


class TakingTurns(Callback):
    """Shares the CPU with other processes' trainings."""

    def __init__(self, turns: Turns) -> None:
        self.turns = turns

    def on_train_batch_start(self, *arguments: Any) -> None:
        self.turns.take()

    def on_validation_batch_start(self, *arguments: Any) -> None:
        self.turns.take()


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hold back Lightning's advice, which is about choices that the user did not make."""
    names = "pytorch_lightning", "lightning_fabric", "pytorch_lightning.utilities.rank_zero"
    with ExitStack() as stack:
        for logger in map(logging.getLogger, names):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        yield


def train(
    network: nn.Module,
    task: TrainingTask,
    recipe: Recipe,
    *,
    seed: int,
    precision: TrainingPrecision,
    rank: Rank,
    checkpoints: Checkpoints,
    title: str,
) -> list[dict[str, float]]:
    """Train a network in place, and leave it in evaluation mode on the rank's device.

    Args:
        network, task, recipe: What is trained, on what, and how.
        seed: It decides the batches, the augmentation and dropout.
        precision: As Lightning names it.
        rank: This process's place among those that train together.
        checkpoints: Where each epoch is stored. Training goes on from the latest.
        title: What progress and errors call this training.

    Returns:
        Each epoch's mean losses and accuracies.
    """
    rows = len(task.training[0])
    resumed = checkpoints.latest()
    # Workers draw their first batches before Lightning tells the sampler which epoch it resumes at.
    epoch = len(torch.load(resumed, "cpu", weights_only=True, mmap=True)["history"]) if resumed else 0
    training = loader(task.training, recipe.batch_size, seed, rank, epoch)
    require(
        rows // len(training) >= 2,
        f"{title} has batches of {rows // len(training)}, and needs at least 2. "
        "Give it more images or a larger training.batch_size.",
    )
    module = TaskModule(network.train().to(memory_format=torch.channels_last), task, recipe, seed, rank)
    # Ranks wait for one another, so none of them may wait for a turn.
    turns = Turns(torch.get_num_threads() if rank.device.type == "cpu" and rank.count == 1 else 1)
    with quiet_lightning(), exact(rank.device), closing(turns):
        trainer = Trainer(
            **placement(rank, precision, StoredCheckpointIO(checkpoints)),
            callbacks=[EpochKeeper(module, title), TakingTurns(turns)],
            max_epochs=recipe.epochs,
            limit_val_batches=None if task.validation else 0,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        validation = loader(task.validation, recipe.batch_size, seed, rank) if task.validation else None
        trainer.fit(module, training, validation, ckpt_path=resumed, weights_only=True)
    if module.best_weights is not None:
        network.load_state_dict(module.best_weights)
    network.to(rank.device).eval()
    return module.history

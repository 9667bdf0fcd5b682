"""The Lightning module that every network is trained through."""

import math
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from advsieve.errors import require
from advsieve.randomness import reseed
from advsieve.rank import Rank
from advsieve.training.batches import Batch
from advsieve.training.muon import Muon
from advsieve.training.synchronized import SynchronizedBatchNorm
from advsieve.training.task import Objective, Recipe, TrainingTask

OPTIMIZERS: dict[str, Any] = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "muon": Muon,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}


def rate_factor(step: int, *, steps: int, warmup: float) -> float:
    """Return the share of the highest rate at `step` of `steps`: a linear `warmup`, then a cosine."""
    rising = int(steps * warmup)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


class TaskModule(LightningModule):
    """Trains `network` on `task` by `recipe`, keeping a record of each epoch and the best one's weights."""

    def __init__(self, network: nn.Module, task: TrainingTask, recipe: Recipe, seed: int, rank: Rank) -> None:
        super().__init__()
        self.network, self.task, self.recipe, self.seed, self.rank = network, task, recipe, seed, rank
        self.history: list[dict[str, float]] = []
        self.best_weights: dict[str, Tensor] | None = None

    def configure_optimizers(self) -> OptimizerLRScheduler:
        recipe = self.recipe
        optimizer = OPTIMIZERS[recipe.optimizer](
            self.network.parameters(), lr=recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        self.steps = int(self.trainer.estimated_stepping_batches)
        factor = partial(rate_factor, steps=self.steps, warmup=recipe.warmup)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_train_epoch_start(self) -> None:
        # Dropout then draws the same numbers whether or not the run was resumed here.
        entropy = np.random.SeedSequence([self.seed, self.current_epoch, self.rank.index])
        reseed(int(entropy.generate_state(1)[0]), self.rank.device)
        self.sums = {phase: torch.zeros(2, device=self.device) for phase in ("training", "validation")}

    def training_step(self, batch: Batch, index: int) -> Tensor:
        curriculum = self.task.curriculum
        objective = curriculum((self.global_step + 1) / self.steps) if curriculum else self.task.objective
        with SynchronizedBatchNorm(batch.weight) if self.rank.count > 1 else nullcontext():
            loss = self.summed_loss("training", objective, batch, batch.draws)
        # Ranks' gradients are averaged, and their shares of the batch may differ in size.
        return loss * self.rank.count / batch.total

    def validation_step(self, batch: Batch, index: int) -> None:
        self.summed_loss("validation", self.task.objective, batch, None)

    def summed_loss(self, phase: str, objective: Objective, batch: Batch, draws: Tensor | None) -> Tensor:
        losses, accuracies = objective(self.network, batch.columns, draws)
        self.sums[phase] += torch.stack([losses.detach().sum(), accuracies.float().sum()]) * batch.weight
        return losses.sum() * batch.weight

    def close_epoch(self) -> dict[str, float]:
        """Return the epoch's mean losses and accuracies over all ranks, and keep its weights if best."""
        record = {}
        for phase, columns in (("training", self.task.training), ("validation", self.task.validation)):
            if columns is not None:
                means = self.trainer.strategy.reduce(self.sums[phase], reduce_op="sum") / len(columns[0])
                record[f"{phase}_loss"], record[f"{phase}_accuracy"] = means.tolist()
        require(
            math.isfinite(record["training_loss"]),
            f"Training diverged in epoch {self.current_epoch + 1}. Lower training.learning_rate.",
        )
        lowest = min((past.get("validation_loss", math.inf) for past in self.history), default=math.inf)
        if record.get("validation_loss", math.inf) < lowest:
            self.best_weights = {name: value.clone() for name, value in self.network.state_dict().items()}
        self.history.append(record)
        return record

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(history=self.history, best_weights=self.best_weights)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history, self.best_weights = checkpoint["history"], checkpoint["best_weights"]

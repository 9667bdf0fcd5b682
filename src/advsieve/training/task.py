"""What a network is to learn, and by which recipe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn

from advsieve.errors import require
from advsieve.rows import Rows

DRAWS = 4


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The rate rises over the `warmup` share of all steps, then falls to zero along a cosine."""

    optimizer: Literal["adam", "adamw", "sgd"]
    learning_rate: float
    epochs: int
    batch_size: int
    """Over all ranks together."""
    weight_decay: float = 0.0
    warmup: float = 0.0

    def __post_init__(self) -> None:
        require(self.learning_rate > 0, f"learning_rate must be above 0, not {self.learning_rate}.")
        require(self.epochs >= 1, f"epochs must be at least 1, not {self.epochs}.")
        require(self.batch_size >= 2, f"batch_size must be at least 2, not {self.batch_size}.")
        require(self.weight_decay >= 0, f"weight_decay must not be negative, as {self.weight_decay} is.")
        require(0 <= self.warmup < 1, f"warmup is a share of the steps, from 0 to 1, not {self.warmup}.")


@dataclass(frozen=True)
class TrainingTask:
    """Columns of equally many rows, and the objective that turns a batch of them into losses.

    `objective(network, columns, draws)` returns each row's loss and accuracy. In training, `draws`
    holds `DRAWS` uniform numbers a row to augment with; in validation it is None. With `validation`
    rows, the epoch with the lowest loss on them is kept.
    """

    objective: Callable[[nn.Module, Sequence[Tensor], Tensor | None], tuple[Tensor, Tensor]]
    training: Sequence[Rows]
    validation: Sequence[Rows] | None = None

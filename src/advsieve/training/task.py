"""What a network is to learn, and by which recipe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor, nn

from advsieve.arguments import AtLeastTwo, Count, NotNegative, Positive, check_fields
from advsieve.rows import Rows

DRAWS = 4

TrainingPrecision = Literal["32-true", "bf16-mixed"]
Objective = Callable[[nn.Module, Sequence[Tensor], Tensor | None], tuple[Tensor, Tensor]]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a network is trained.

    Args:
        optimizer: `adam`, `adamw`, `muon`, or `sgd` with a momentum of 0.9.
        learning_rate: The highest rate.
        epochs: The passes over the training rows.
        batch_size: The rows in a step, over all ranks together.
        weight_decay: As the optimizer defines it.
        warmup: The share of all steps over which the rate rises. It then falls to zero along a cosine.
    """

    optimizer: Literal["adam", "adamw", "muon", "sgd"]
    learning_rate: Positive
    epochs: Count
    batch_size: AtLeastTwo
    weight_decay: NotNegative = 0.0
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True)
class TrainingTask:
    """What a network is to learn.

    Args:
        objective: From the network, a batch of each column and random draws, it returns each row's loss and
            accuracy. The draws are `DRAWS` uniform numbers a row to augment with, and None in validation.
        training: Columns of equally many rows.
        validation: Such columns too. With them, the epoch with the lowest loss on them is kept.
        curriculum: If given, it returns the objective of each training step, from the share of all steps that
            is done after it.
    """

    objective: Objective
    training: Sequence[Rows]
    validation: Sequence[Rows] | None = None
    curriculum: Callable[[float], Objective] | None = None

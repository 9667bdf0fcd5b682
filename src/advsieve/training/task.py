"""What a network is to learn, and by which recipe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor, nn

from advsieve.arguments import AtLeastTwo, Count, NotNegative, Positive, check_fields
from advsieve.rows import Rows

DRAWS = 4


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The rate rises over the `warmup` share of all steps, then falls to zero along a cosine."""

    optimizer: Literal["adam", "adamw", "sgd"]
    learning_rate: Positive
    epochs: Count
    batch_size: AtLeastTwo
    weight_decay: NotNegative = 0.0
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def __post_init__(self) -> None:
        check_fields(self)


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

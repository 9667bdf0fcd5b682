"""Collections of images, or of anything with one row an image, that need not fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Rows(Protocol):
    """Read by a 1-D tensor of positions. A plain tensor is one."""

    def __len__(self) -> int: ...

    def __getitem__(self, positions: Tensor, /) -> Tensor: ...


@dataclass(frozen=True)
class Selection:
    """Some rows of another collection, read only when asked for."""

    rows: Rows
    positions: Tensor

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, positions: Tensor, /) -> Tensor:
        return self.rows[self.positions[positions]]


def batches(rows: Rows, size: int) -> Iterator[Tensor]:
    """Yield all rows in order, `size` at a time."""
    for start in range(0, len(rows), size):
        yield rows[torch.arange(start, min(start + size, len(rows)))]

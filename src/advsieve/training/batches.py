"""Batches that depend on the seed and the epoch alone, not on the number of ranks or on a restart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from advsieve.rank import Rank
from advsieve.rows import Rows
from advsieve.training.task import DRAWS


class BatchPositions(NamedTuple):
    """One rank's share of a batch that has `total` rows over all ranks."""

    positions: Tensor
    draws: Tensor
    total: int


class Batch(NamedTuple):
    """The rows that one `BatchPositions` names, from each column."""

    columns: list[Tensor]
    draws: Tensor
    total: int


@dataclass
class BatchSampler(Sampler[BatchPositions]):
    """Deals every row to exactly one rank, in batches of nearly equal size: none is padded or dropped."""

    rows: int
    batch_size: int
    seed: int
    rank: Rank
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return max(1, round(self.rows / self.batch_size))

    def __iter__(self) -> Iterator[BatchPositions]:
        generator = np.random.default_rng([self.seed, self.epoch])
        share = slice(self.rank.index, None, self.rank.count)
        for positions in torch.from_numpy(generator.permutation(self.rows)).tensor_split(len(self)):
            draws = torch.from_numpy(generator.random((len(positions), DRAWS), dtype=np.float32))
            yield BatchPositions(positions[share], draws[share], len(positions))


@dataclass
class Columns(Dataset[Batch]):
    """Reads a whole batch at a time from `columns` of equally many rows."""

    columns: Sequence[Rows]

    def __getitem__(self, order: BatchPositions) -> Batch:
        return Batch([column[order.positions] for column in self.columns], order.draws, order.total)


def loader(
    columns: Sequence[Rows], batch_size: int, seed: int, rank: Rank, epoch: int = 0
) -> DataLoader[Any]:
    """Return the batches of `columns` that fall to `rank`, shuffled by `seed` and starting at `epoch`."""
    # On a CPU the cores are busy with the network, and tensors in memory need no reading ahead.
    read_ahead = rank.device.type != "cpu" and not all(isinstance(column, Tensor) for column in columns)
    return DataLoader(
        Columns(columns),
        sampler=BatchSampler(len(columns[0]), batch_size, seed, rank, epoch),
        batch_size=None,
        num_workers=min(4, torch.get_num_threads()) if read_ahead else 0,
        # Inside a joblib worker the default is joblib's own start method, which a loader cannot use.
        multiprocessing_context="fork" if read_ahead else None,
        # Otherwise each pass draws from the global generator, and a resumed run has made fewer passes.
        generator=torch.Generator(),
        pin_memory=rank.device.type == "cuda",
    )

"""Batches that depend on the seed and the epoch alone, not on the number of ranks or on a restart."""

import gc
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

MOST_WORKERS = 16


class BatchPositions(NamedTuple):
    """One rank's share of a batch that has `total` rows over all ranks.

    Where ranks outnumber rows, those left over still have to join in each sum. They take a stand-in row,
    whose `weight` is 0 in place of 1.
    """

    positions: Tensor
    draws: Tensor
    total: int
    weight: int


class Batch(NamedTuple):
    """The rows that one `BatchPositions` names, from each column."""

    columns: list[Tensor]
    draws: Tensor
    total: int
    weight: int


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
        for positions in torch.from_numpy(generator.permutation(self.rows)).tensor_split(len(self)):
            draws = torch.from_numpy(generator.random((len(positions), DRAWS), dtype=np.float32))
            has_rows = self.rank.index < len(positions)
            share = slice(self.rank.index, None, self.rank.count) if has_rows else slice(1)
            yield BatchPositions(positions[share], draws[share], len(positions), int(has_rows))


@dataclass
class Columns(Dataset[Batch]):
    """Reads a whole batch at a time from `columns` of equally many rows."""

    columns: Sequence[Rows]

    def __getitem__(self, order: BatchPositions) -> Batch:
        return Batch([column[order.positions] for column in self.columns], *order[1:])


def spare_inherited_objects(worker: int) -> None:
    gc.freeze()
    gc.enable()


class Loader(DataLoader[Any]):
    """Keeps its forked workers from collecting what they inherit: one that frees a CUDA tensor aborts."""

    def __iter__(self) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().__iter__()
        finally:
            if was_enabled:
                gc.enable()


def loader(
    columns: Sequence[Rows], batch_size: int, seed: int, rank: Rank, epoch: int = 0
) -> DataLoader[Any]:
    """Return the batches of `columns` that fall to `rank`, shuffled by `seed` and starting at `epoch`."""
    tensors = [column for column in columns if isinstance(column, Tensor)]
    from_host = rank.device.type != "cpu" and all(tensor.is_cpu for tensor in tensors)
    # On a CPU the cores are busy with the network, and tensors in memory need no reading ahead.
    read_ahead = from_host and len(tensors) < len(columns)
    return Loader(
        Columns(columns),
        sampler=BatchSampler(len(columns[0]), batch_size, seed, rank, epoch),
        batch_size=None,
        num_workers=min(MOST_WORKERS, torch.get_num_threads()) if read_ahead else 0,
        worker_init_fn=spare_inherited_objects,
        # Inside a joblib worker the default is joblib's own start method, which a loader cannot use.
        multiprocessing_context="fork" if read_ahead else None,
        # Otherwise each pass draws from the global generator, and a resumed run has made fewer passes.
        generator=torch.Generator(),
        pin_memory=from_host and rank.device.type == "cuda",
    )

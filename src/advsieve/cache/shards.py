"""Arrays with one row an image, written and read a shard at a time so that memory stays flat."""

import io
import mmap
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import get_worker_info

from advsieve.cache.entries import Draft, Entry, checked_file
from advsieve.cache.stage import UNKEYED, Placement, Stage
from advsieve.pixels import as_float
from advsieve.rank import Rank
from advsieve.rows import Rows

MOST_SHARDS_ALONE = 8

Producer = Callable[[Tensor], Mapping[str, Tensor]]
"""From positions to named columns, each with a row for every position."""


@dataclass(frozen=True)
class Layout:
    """How `count` rows are cut up. It never depends on the ranks, so neither do the shards' contents."""

    count: int
    rows_a_shard: int

    @classmethod
    def for_images(cls, count: int, size: int) -> "Layout":
        return cls(count, max(16, min(256, 64 * 224**2 // size**2)))

    def shards(self, prefix: str = "rows") -> dict[str, range]:
        return {
            f"{prefix}-{start:08}.npy": range(start, min(start + self.rows_a_shard, self.count))
            for start in range(0, self.count, self.rows_a_shard)
        }


def pack(columns: Mapping[str, Tensor]) -> bytes:
    """Return a `.npy` file of records, so that one write stores a whole shard."""
    arrays = {name: column.detach().cpu().numpy() for name, column in columns.items()}
    types = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
    records = np.empty(len(next(iter(arrays.values()))), types)
    for name, array in arrays.items():
        records[name] = array
    file = io.BytesIO()
    np.save(file, records, allow_pickle=False)
    return file.getvalue()


@lru_cache(maxsize=16384)
def header(path: Path) -> tuple[np.dtype[Any], int]:
    """Check and parse a shard on its first read alone. Its name changes if its content does."""
    # A loader's workers start anew with each epoch, so `Cache` checks all that a training may read.
    records = np.load(path if get_worker_info() else checked_file(path), mmap_mode="r")
    return records.dtype, records.offset


def unpack(path: Path) -> NDArray[Any]:
    """Map a shard for one read: pages that stayed mapped would count as this process's memory."""
    dtype, offset = header(path)
    with path.open("rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), dtype, offset=offset)


@dataclass(frozen=True)
class ReadingProducer:
    """A producer whose `images` may be slow to read, so that it pays to read them while a GPU works."""

    images: Rows
    compute: Callable[[Tensor, Tensor], Mapping[str, Tensor]]
    """From the positions and their images."""

    def __call__(self, positions: Tensor) -> Mapping[str, Tensor]:
        return self.compute(positions, self.images[positions])

    def ahead(self, groups: Sequence[Tensor]) -> Iterator[Mapping[str, Tensor]]:
        """Yield the columns of each group of positions, while a thread reads the next."""
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(self.images.__getitem__, groups[0])
            for index, positions in enumerate(groups, 1):
                images = reading.result()
                if index < len(groups):
                    reading = pool.submit(self.images.__getitem__, groups[index])
                yield self.compute(positions, images)


def write_shards(
    draft: Draft,
    rank: Rank,
    shards: Mapping[str, range],
    start: Callable[[], Producer],
    title: str,
    at_once: int = 1,
) -> None:
    """Write those of this rank's shards that are missing. `start` is called only if there are any.

    They are produced `at_once` to a call, in the same groups after a restart, so that it changes no batch.
    """
    own, present = list(shards)[rank.index :: rank.count], draft.files()
    groups = [own[first : first + at_once] for first in range(0, len(own), at_once)]
    missing = [group for group in groups if not present.keys() >= set(group)]
    if not missing:
        return
    produce = start()
    positions = [torch.tensor([row for name in group for row in shards[name]]) for group in missing]
    produced: Iterator[Mapping[str, Tensor]] = map(produce, positions)
    if isinstance(produce, ReadingProducer) and rank.device.type != "cpu":
        produced = produce.ahead(positions)
    total = sum(len(shards[name]) for name in own)
    with rank.progress(title, total, "image", total - sum(map(len, positions))) as bar:
        for group, columns in zip(missing, produced, strict=True):
            edges = accumulate((len(shards[name]) for name in group), initial=0)
            for name, (first, end) in zip(group, pairwise(edges), strict=True):
                if name not in present:
                    draft.write(name, pack({key: column[first:end] for key, column in columns.items()}))
                bar.update(end - first)


@dataclass(frozen=True)
class ShardColumn:
    """One column of stored shards, as `Rows`. With `floating`, 8-bit images are read as floats."""

    paths: Sequence[Path] = field(metadata=UNKEYED)
    contents: Sequence[str]
    layout: Layout
    name: str
    floating: bool = False

    def __len__(self) -> int:
        return self.layout.count

    def __getitem__(self, positions: Tensor, /) -> Tensor:
        shards, offsets = np.divmod(positions.numpy(), self.layout.rows_a_shard)
        needed = np.unique(shards) if len(shards) else [0]
        rows = None
        for shard in needed:
            stored = unpack(self.paths[shard])[self.name]
            if rows is None:
                rows = np.empty((len(positions), *stored.shape[1:]), stored.dtype)
            rows[shards == shard] = stored[offsets[shards == shard]]
        return as_float(torch.from_numpy(rows)) if self.floating else torch.from_numpy(rows)


@dataclass(frozen=True)
class ShardTable:
    """A finished sharded stage."""

    entry: Entry
    layout: Layout

    def column(self, name: str, *, floating: bool = False) -> ShardColumn:
        paths = [self.entry.unchecked_path(shard) for shard in self.layout.shards()]
        return ShardColumn(paths, [path.name for path in paths], self.layout, name, floating)

    def read(self, *names: str) -> dict[str, NDArray[Any]]:
        """Return whole columns. This is for those with a number an image, not for the images."""
        parts: dict[str, list[NDArray[Any]]] = {name: [] for name in names}
        for shard in self.layout.shards():
            records = unpack(self.entry.unchecked_path(shard))
            for name in names:
                parts[name].append(np.array(records[name]))
        return {name: np.concatenate(pieces) for name, pieces in parts.items()}


@dataclass(frozen=True)
class ShardedStage(Stage):
    """A stage in which each row depends on its own source image alone."""

    activity: ClassVar[str]
    shards_on_a_gpu: ClassVar[int] = 8
    """In one call. A shard has too few images to fill a GPU, above all once a mix has divided them."""

    @property
    def placement(self) -> Placement:
        return "ranks"

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    def title(self) -> str:
        return self.activity

    @abstractmethod
    def producer(self, device: torch.device) -> Producer: ...

    def outputs(self) -> list[str]:
        return list(self.layout.shards())

    def run(self, draft: Draft, rank: Rank) -> None:
        at_once = 1 if rank.device.type == "cpu" else self.shards_on_a_gpu
        shards = self.layout.shards()
        write_shards(draft, rank, shards, lambda: self.producer(rank.device), self.title(), at_once)


@dataclass(frozen=True)
class HostStage(ShardedStage):
    """Work for the CPU alone, such as decoding. Ranks share it once it is enough to repay their start."""

    shards_on_a_gpu = 1

    @property
    def placement(self) -> Placement:
        return "ranks" if len(self.layout.shards()) > MOST_SHARDS_ALONE else "coordinator"

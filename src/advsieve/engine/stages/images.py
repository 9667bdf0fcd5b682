"""From a data set's files to the clean 8-bit images of each part."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from advsieve.cache.code import code_digest
from advsieve.cache.entries import Draft, checksum
from advsieve.cache.shards import HostStage, Layout, Producer, ShardTable
from advsieve.cache.stage import Placement, Stage
from advsieve.cache.store import Cache
from advsieve.data.content import is_image
from advsieve.data.dataset import Dataset, Split
from advsieve.data.images import Preprocessing
from advsieve.data.labelled import LabelledImages
from advsieve.data.memory import HeldDataset
from advsieve.engine.plan import Plan
from advsieve.engine.stages.files import UserFiles, fingerprint
from advsieve.errors import NotRunError, require
from advsieve.rank import Rank
from advsieve.rows import Selection, batches
from advsieve.spec import ObjectSpec

LOCATION = ("name", "path", "data_root", "labels", "columns", "first_label")
"""Where the images and their labels are found. What is found there counts, by its content."""
MOST_DECODED_BYTES = 4 * 10**9
"""A split of image files up to this size is kept at the input size, so that no file is decoded twice."""


@dataclass(frozen=True)
class Source:
    """One split of a data set, as the target takes it."""

    dataset: ObjectSpec
    split: Split
    files: UserFiles
    names: str
    """A checksum of the files' names within the data set, since folders give the labels, and of a table's."""
    preprocessing: Preprocessing
    decoded: ShardTable | None = None

    @property
    def needs_decoding(self) -> bool:
        return not self.decoded and any(map(is_image, self.files.paths[:1]))

    def open(self) -> LabelledImages:
        if self.decoded:
            labels = torch.from_numpy(self.decoded.read("label")["label"])
            return LabelledImages(self.decoded.column("images"), labels)
        dataset: Dataset = self.dataset.build()
        return dataset.open(self.split, self.files.paths, self.preprocessing).fitted(self.preprocessing)

    def image_names(self) -> list[str]:
        dataset: Dataset = self.dataset.build()
        return dataset.image_names(self.files.paths)

    def identity(self) -> dict[str, Any]:
        # The same data in another place is the same data.
        settings = {name: value for name, value in self.dataset.settings.items() if name not in LOCATION}
        keyed = {name: value for name, value in vars(self).items() if name != "decoded"}
        return keyed | {"dataset": replace(self.dataset, settings=settings), "code": code_digest(Source)}


def find_source(cache: Cache, plan: Plan, split: Split, *, decodes: bool = True) -> tuple[Source, int]:
    """Return a split and its number of images. With `decodes`, a damaged image is found now."""
    dataset, preprocessing = plan.data, plan.model.preprocessing
    if isinstance(dataset, HeldDataset):
        require(dataset.has(split), "This job needs the model's training split. Pass it as training_data.")
        held = dataset.splits[split]
        files = replace(fingerprint(cache, []), content=held.content)
        return Source(plan.dataset, split, files, "", preprocessing), len(held.labels)
    paths, folder = dataset.files(split), str(dataset.folder)
    remedy = {
        "test": f"Give dataset.path=DIR (in a study, paths.{dataset.name}=DIR), where DIR holds test.npz, "
        "a folder of images for each class, Parquet files, or images and a table of their labels.",
        "train": "Add train.npz or a folder named train, or give trained weights as model.checkpoint.",
    }
    if not paths:
        raise NotRunError(f"{folder} has no {split} images of {dataset.name}. {remedy[split]}")
    names = "\0".join(str(path).removeprefix(folder) for path in paths)
    content, count = names.encode(errors="surrogateescape"), len(paths)
    if dataset.tables or dataset.parquet:
        labels = dataset.open(split, paths, preprocessing).labels
        content, count = content + labels.numpy().tobytes(), len(labels)
    digest = checksum(content)
    source = Source(plan.dataset, split, fingerprint(cache, paths), digest, preprocessing)
    is_encoded = dataset.parquet or is_image(paths[0])
    if decodes and is_encoded and count * math.prod(preprocessing.shape) <= MOST_DECODED_BYTES:
        whole = PartImages(source, list(range(count)))
        return replace(source, decoded=ShardTable(cache.ensure(whole), whole.layout)), count
    return source, int(cache.ensure(Census(source, decodes)).read_json("count.json"))


@dataclass(frozen=True)
class Census(Stage):
    """Counts a split. With `decodes` it reads every image, so that a damaged one stops the job early."""

    source: Source
    decodes: bool

    kind = "data"

    @property
    def placement(self) -> Placement:
        return "ranks" if self.decodes and self.source.needs_decoding else "coordinator"

    def outputs(self) -> list[str]:
        return ["count.json"]

    def run(self, draft: Draft, rank: Rank) -> None:
        images = self.source.open().images
        if self.decodes:
            own = Selection(images, torch.arange(len(images))[rank.index :: rank.count])
            with rank.progress("Checking images", len(own), "image") as bar:
                for batch in batches(own, 64):
                    bar.update(len(batch))
        if rank.index == 0:
            draft.write_json("count.json", len(images))

    def confirm(self) -> None:
        self.source.files.confirm()


@dataclass(frozen=True)
class PartImages(HostStage):
    """Resized and cropped once, here, so that the attack and the detector start from the same pixels."""

    source: Source
    positions: Sequence[int]

    kind = "images"
    activity = "Reading images"

    @property
    def placement(self) -> Placement:
        return super().placement if self.source.needs_decoding else "coordinator"

    @property
    def layout(self) -> Layout:
        return Layout.for_images(len(self.positions), self.source.preprocessing.size)

    def producer(self, device: torch.device) -> Producer:
        split, positions = self.source.open(), torch.tensor(self.positions)

        def read(rows: Tensor) -> dict[str, Tensor]:
            return {"images": split.images[positions[rows]], "label": split.labels[positions[rows]]}

        return read

    def confirm(self) -> None:
        self.source.files.confirm()

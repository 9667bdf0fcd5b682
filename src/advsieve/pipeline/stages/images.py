"""From a data set's files to the clean 8-bit images of each part."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from advsieve.blueprint import Blueprint
from advsieve.data.dataset import Dataset, Split
from advsieve.data.images import Preprocessing
from advsieve.data.labelled import LabelledImages
from advsieve.errors import NotRunError
from advsieve.pipeline.cache import Cache
from advsieve.pipeline.entries import Draft, checksum
from advsieve.pipeline.shards import Layout, Producer, ShardedStage
from advsieve.pipeline.stage import Placement, Stage
from advsieve.pipeline.stages.files import UserFiles, fingerprint
from advsieve.rank import Rank
from advsieve.rows import batches

LOCATION = ("name", "path", "data_root")


@dataclass(frozen=True)
class Source:
    """One split of a data set, as the target takes it."""

    dataset: Blueprint
    split: Split
    files: UserFiles
    names: str
    """A checksum of the files' names within the data set, since folders give the labels."""
    preprocessing: Preprocessing

    def open(self) -> LabelledImages:
        dataset: Dataset = self.dataset.build()
        return dataset.open(self.split, self.files.paths, self.preprocessing)

    def image_names(self) -> list[str]:
        dataset: Dataset = self.dataset.build()
        return dataset.image_names(self.files.paths)

    def identity(self) -> dict[str, Any]:
        # The same data in another place is the same data.
        settings = {name: value for name, value in self.dataset.settings.items() if name not in LOCATION}
        return vars(self) | {"dataset": Blueprint(self.dataset.target, settings)}


def find_source(cache: Cache, blueprint: Blueprint, split: Split, preprocessing: Preprocessing) -> Source:
    dataset: Dataset = blueprint.build()
    paths = dataset.files(split)
    remedy = {
        "test": f"Give dataset.path=DIR (in a study, paths.{dataset.name}=DIR), where DIR holds test.npz, "
        "or a folder of images for each class.",
        "train": "Add train.npz or a folder named train, or give trained weights as model.checkpoint.",
    }
    if not paths:
        raise NotRunError(f"{dataset.folder} has no {split} images of {dataset.name}. {remedy[split]}")
    names = "\0".join(str(path).removeprefix(str(dataset.folder)) for path in paths)
    digest = checksum(names.encode(errors="surrogateescape"))
    return Source(blueprint, split, fingerprint(cache, paths), digest, preprocessing)


@dataclass(frozen=True)
class Census(Stage):
    """Counts a split. With `decodes` it reads every image, so that a damaged one stops the job early."""

    source: Source
    decodes: bool

    kind = "data"

    def outputs(self) -> list[str]:
        return ["count.json"]

    def run(self, draft: Draft, rank: Rank) -> None:
        images = self.source.open().images
        if self.decodes:
            with rank.progress("Checking images", len(images), "image") as bar:
                for batch in batches(images, 64):
                    bar.update(len(batch))
        draft.write_json("count.json", len(images))

    def confirm(self) -> None:
        self.source.files.confirm()


def count_images(cache: Cache, source: Source, *, decodes: bool = True) -> int:
    return int(cache.ensure(Census(source, decodes)).read_json("count.json"))


@dataclass(frozen=True)
class PartImages(ShardedStage):
    """Resized and cropped once, here, so that the attack and the detector start from the same pixels."""

    source: Source
    positions: Sequence[int]

    kind = "images"
    activity = "Reading images"

    @property
    def placement(self) -> Placement:
        return "coordinator"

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

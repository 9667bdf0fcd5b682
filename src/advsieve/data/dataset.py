"""What every data set offers, and the layouts that local data can have."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch

from advsieve.data.arrays import read_npz
from advsieve.data.content import is_image
from advsieve.data.folders import ImageFiles, read_folders, split_folder
from advsieve.data.images import Preprocessing
from advsieve.data.labelled import LabelledImages
from advsieve.data.labels import Split as Split
from advsieve.data.labels import class_indices
from advsieve.data.listing import image_files
from advsieve.data.parquet import ParquetImages, ParquetRows, find_parquet
from advsieve.data.tables import LabelTable, find_tables
from advsieve.errors import require
from advsieve.workdir import absolute


class Facts:
    """Constants of a known data set, and fields of the user's own."""

    channels: int
    size: int
    classes: int
    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Dataset(Facts, ABC):
    """Labelled images: `train` for the target to learn from, and `test`, which it never sees.

    Args:
        name: what results call it, and its folder in `data_root` unless `path` is given.
        data_root: where data sets are kept.
        path: a local copy.
        labels: a table that gives the images in `path` their labels. One that lies in `path` is found.
        columns: the image's and the label's column, in a table or in Parquet files.
        first_label: the number that the first class has there.
    """

    name: str
    data_root: Path
    path: Path | None = None
    labels: Path | None = None
    columns: tuple[str, str] | None = None
    first_label: Literal[0, 1] | None = None

    crop_share: ClassVar[float] = 1.0
    pretrained_use: ClassVar[Literal["as_they_are", "fine_tuned"] | None] = None
    """What becomes of a model's pretrained weights on this data."""

    def __post_init__(self) -> None:
        require(
            self.path is None or self.folder.is_dir(),
            f"dataset.path={self.path} is not a folder. Give the folder that holds train.npz and test.npz, "
            "or the folders of images.",
        )

    @property
    def folder(self) -> Path:
        return absolute(self.path or self.data_root / self.name)

    @abstractmethod
    def class_names(self) -> Sequence[str]:
        """Return the names that folders of images must have, in the order of the labels."""

    def shown_names(self) -> Sequence[str]:
        """Return what figures and tables call each class."""
        return self.class_names()

    def preprocessing(self, model: Preprocessing | None = None, *, is_fixed: bool = False) -> Preprocessing:
        """`model` is what pretrained weights come with, and `is_fixed` whether they take no other size."""
        return model or Preprocessing(self.channels, self.size, int(self.size / self.crop_share))

    def settled(self, *, trains: bool) -> dict[str, Any]:
        """Return the settings that were left open, for cache keys. `trains`: whether a target is trained."""
        return {}

    def describe(self) -> str | None:
        """Return what was found in the files, if the user should check it."""
        return None

    def place(self, split: Split) -> Path | None:
        """Return the folder that holds the class folders of `split`."""
        return split_folder(self.folder, split, self.class_names())

    def image_names(self, files: Sequence[Path]) -> list[str]:
        """Return the names within the data set of a split's `files`: none if those are archives."""
        depth = len(self.folder.parts)
        return ["/".join(path.parts[depth:]) for path in files] if files and is_image(files[0]) else []

    def has(self, split: Split) -> bool:
        return bool(self.files(split))

    @property
    def is_archive(self) -> bool:
        return (self.folder / "test.npz").is_file()

    @cached_property
    def parquet(self) -> dict[Split, ParquetRows]:
        return {} if self.is_archive or self.labels else find_parquet(self.folder, self.columns)

    @cached_property
    def tables(self) -> dict[Split, LabelTable]:
        return {} if self.is_archive or self.parquet else find_tables(self.folder, self.labels, self.columns)

    @cached_property
    def tabled(self) -> dict[Path, int]:
        """The class of each image that a table labels. All count as one, as a split may lack class 0."""
        labels = {path: label for table in self.tables.values() for path, label in table.labels.items()}
        if not labels:
            return {}
        table = next(iter(self.tables.values()))
        first = table.first_label if self.first_label is None else self.first_label
        indices = class_indices(list(labels.values()), self.class_names(), first, table.path)
        return dict(zip(labels, indices, strict=True))

    def files(self, split: Split) -> list[Path]:
        """Return every file that the images of `split` are read from: none if there is no such split."""
        archive = self.folder / f"{split}.npz"
        if archive.is_file():
            return [archive]
        if self.parquet:
            return self.parquet[split].paths if split in self.parquet else []
        if split in self.tables:
            return list(self.tables[split].labels)
        folder = self.place(split)
        # Beside a table for its training images, a competition's test images have no labels.
        return image_files(folder) if folder and not (self.tables and split == "test") else []

    def open(self, split: Split, files: Sequence[Path], preprocessing: Preprocessing) -> LabelledImages:
        """Return the images in `files`, which `self.files(split)` gave. An array keeps its own size."""
        if files[0].suffix == ".npz":
            return read_npz(files[0], self.preprocessing(), self.classes)
        if self.parquet:
            rows = self.parquet[split]
            labels = rows.class_indices(self.class_names(), self.first_label)
            return LabelledImages(ParquetImages(rows, preprocessing), torch.tensor(labels))
        if files[0] in self.tabled:
            labels = [self.tabled[path] for path in files]
            return LabelledImages(ImageFiles(files, preprocessing), torch.tensor(labels))
        folder = self.place(split)
        assert folder is not None
        return read_folders(folder, files, self.class_names(), preprocessing)

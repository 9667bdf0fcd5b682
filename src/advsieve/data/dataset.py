"""What every data set offers, and the layouts that local data can have."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from advsieve.data.arrays import read_npz
from advsieve.data.content import is_image
from advsieve.data.folders import read_folders, split_folder
from advsieve.data.images import Preprocessing
from advsieve.data.labelled import LabelledImages
from advsieve.data.listing import image_files
from advsieve.errors import require
from advsieve.workdir import absolute

Split = Literal["train", "test"]


class Facts:
    """Constants of a known data set, and fields of the user's own."""

    channels: int
    size: int
    classes: int
    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Dataset(Facts, ABC):
    """Labelled images: `train` for the target to learn from, and `test`, which it never sees."""

    name: str
    data_root: Path
    path: Path | None = None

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

    def files(self, split: Split) -> list[Path]:
        """Return every file that `split` is read from: none if there is no such split."""
        archive = self.folder / f"{split}.npz"
        if archive.is_file():
            return [archive]
        folder = self.place(split)
        return image_files(folder) if folder else []

    def open(self, split: Split, files: Sequence[Path], preprocessing: Preprocessing) -> LabelledImages:
        """Return the images in `files`, which `self.files(split)` gave."""
        if files[0].suffix == ".npz":
            return read_npz(files[0], preprocessing, self.classes)
        folder = self.place(split)
        assert folder is not None
        return read_folders(folder, files, self.class_names(), preprocessing)

"""What every data set offers, and the layouts that local data can have."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from advsieve.data.arrays import read_npz
from advsieve.data.folders import read_folders, split_folder
from advsieve.data.images import Preprocessing
from advsieve.data.labelled import LabelledImages
from advsieve.data.listing import image_files
from advsieve.errors import require
from advsieve.workdir import absolute

Split = Literal["train", "test"]


@dataclass(frozen=True, kw_only=True)
class Dataset(ABC):
    """Labelled images: `train` for the target to learn from, and `test`, which it never sees."""

    name: str
    data_root: Path
    path: Path | None = None

    version: ClassVar[int] = 1
    channels: ClassVar[int]
    size: ClassVar[int]
    classes: ClassVar[int]
    mean: ClassVar[tuple[float, ...]]
    std: ClassVar[tuple[float, ...]]
    crop_share: ClassVar[float] = 1.0
    has_pretrained_models: ClassVar[bool] = False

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

    def files(self, split: Split) -> list[Path]:
        """Return every file that `split` is read from: none if there is no such split."""
        archive = self.folder / f"{split}.npz"
        if archive.is_file():
            return [archive]
        folder = split_folder(self.folder, split)
        return image_files(folder) if folder else []

    def open(self, split: Split, files: Sequence[Path], preprocessing: Preprocessing) -> LabelledImages:
        """Return the images in `files`, which `self.files(split)` gave."""
        if files[0].suffix == ".npz":
            return read_npz(files[0], preprocessing, self.classes)
        folder = split_folder(self.folder, split)
        assert folder is not None
        return read_folders(folder, files, self.class_names(), preprocessing)

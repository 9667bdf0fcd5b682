"""A split stored as one folder of image files for each class, read lazily."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from advsieve.data.decoding import read_all
from advsieve.data.images import Preprocessing
from advsieve.data.labelled import LabelledImages
from advsieve.data.listing import subfolders
from advsieve.errors import require

SPLIT_FOLDERS = {"train": ("train", "training"), "test": ("val", "validation", "valid", "test", "testing")}


def split_folder(root: Path, split: str) -> Path | None:
    """Return where `split` is. A folder without splits is all `test`: images that the target never saw."""
    if not root.is_dir():
        return None
    present = {child.name.lower(): child for child in subfolders(root)}
    splits = [present[name] for names in SPLIT_FOLDERS.values() for name in names if name in present]
    # Beside `car` and `ship`, a `train` that holds only files is a class.
    if not splits or (len(splits) == 1 < len(present) and not subfolders(splits[0])):
        return root if split == "test" else None
    return next((present[name] for name in SPLIT_FOLDERS[split] if name in present), None)


@dataclass(frozen=True)
class ImageFiles:
    paths: Sequence[Path]
    preprocessing: Preprocessing

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, positions: Tensor, /) -> Tensor:
        images = torch.empty(len(positions), *self.preprocessing.shape, dtype=torch.uint8)
        paths = [self.paths[position] for position in positions.tolist()]
        for row, image in enumerate(read_all(self.preprocessing.read, paths)):
            images[row] = image
        return images


def read_folders(
    folder: Path, files: Sequence[Path], class_names: Sequence[str], preprocessing: Preprocessing
) -> LabelledImages:
    """Label by the folder's name, never by its position, so that any subset of the classes is right."""
    label_of = {name: label for label, name in enumerate(class_names)}
    names = [path.parts[len(folder.parts)] for path in files]
    unknown = next((name for name in names if name not in label_of), None)
    require(
        unknown is None,
        f"{folder / str(unknown)} is not a folder named after a class. "
        f"Put each image in the folder of its class: {', '.join(class_names[:3])} and so on.",
    )
    return LabelledImages(ImageFiles(files, preprocessing), torch.tensor([label_of[name] for name in names]))

"""A split stored as one folder of image files for each class, read lazily."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from unicodedata import normalize

import torch
from torch import Tensor

from advsieve.data.content import may_be_image
from advsieve.data.decoding import read_all
from advsieve.data.images import Preprocessing
from advsieve.data.labelled import LabelledImages
from advsieve.data.labels import SPLIT_FOLDERS, SPLIT_NAMES, Split
from advsieve.data.listing import holds_images, image_files, subfolders, visible_files
from advsieve.errors import require


def refuse_renamed_splits(root: Path, children: Sequence[Path]) -> None:
    """`seg_train` and `seg_test`, with the same folders inside, are hardly two classes."""
    inner = [
        {folder.name for folder in subfolders(child)}
        for child in children
        if re.search("train|test|val", child.name.lower())
    ]
    names = ",".join(child.name for child in children)
    require(
        len(inner) < 2 or not any(one & other for one, other in combinations(inner, 2)),
        f"The folders in {root} may be splits with a folder for each class. If so, rename them to train and "
        f"test. If they are classes, give dataset.classes=[{names}].",
    )


def has_splits(root: Path, class_names: Sequence[str]) -> bool:
    """Say whether the folders in `root` are splits, and not classes. `class_names` may be unknown."""
    children = subfolders(root)
    splits = [child for child in children if child.name.lower() in SPLIT_NAMES]
    if not splits:
        if not class_names:
            refuse_renamed_splits(root, children)
        return False
    others = [child for child in children if child not in splits and holds_images(child)]
    # Beside `car` and `ship`, a `train` that holds only files is a class.
    inner = {folder.name for child in splits for folder in subfolders(child)}
    if others and not inner:
        return False
    if class_names:
        known = set(class_names)
        return bool(inner and inner <= known) or any(child.name not in known for child in splits + others)
    if not others:
        return True
    names = [child.name for child in sorted(splits + others)]
    require(
        len(splits) > 1 and any(child.name.lower() in SPLIT_FOLDERS["train"] for child in splits),
        f"In {root}, {splits[0].name} may be a split with a folder for each class, or a class like "
        f"{others[0].name}. For classes give dataset.classes=[{','.join(names)}], and for a split "
        f"dataset.path={splits[0]}.",
    )
    return True


def split_folder(root: Path, split: Split, class_names: Sequence[str] = ()) -> Path | None:
    """Return where `split` is. A folder without splits is all `test`: images that the target never saw."""
    if not root.is_dir():
        return None
    if not has_splits(root, class_names):
        return root if split == "test" else None
    present = {child.name.lower(): child for child in subfolders(root)}
    return next((present[name] for name in SPLIT_FOLDERS[split] if name in present), None)


def class_images(folder: Path) -> list[Path]:
    """Return the images of one class. A class whose files are all of another sort must not just vanish."""
    images = image_files(folder)
    unread = None if images else next(filter(may_be_image, visible_files(folder)), None)
    require(
        unread is None,
        f"The class folder {folder} holds no image that advsieve reads, but files such as {unread}. "
        "Convert them to PNG, or remove the folder.",
    )
    return images


def class_files(folder: Path) -> list[Path]:
    """Return the images inside class folders. One that lies beside them has no label."""
    return [path for child in subfolders(folder) for path in class_images(child)]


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
    # macOS stores an accent apart from its letter, and a pasted list may have spaces that do not break.
    alike = {normalize("NFKC", name): label for name, label in label_of.items()}
    label_of = {
        name: alike[key] for name in set(names) if (key := normalize("NFKC", name)) in alike
    } | label_of
    unknown = next((name for name in names if name not in label_of), None)
    require(
        unknown is None,
        f"{folder / str(unknown)} is not a folder named after a class. "
        f"Put each image in the folder of its class: {', '.join(class_names[:3])} and so on. "
        "Or give a table of labels as dataset.labels.",
    )
    return LabelledImages(ImageFiles(files, preprocessing), torch.tensor([label_of[name] for name in names]))

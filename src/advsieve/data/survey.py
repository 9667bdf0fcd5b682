"""What a user's own data says of itself: its classes, and the size and colour of its images."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from advsieve.data.arrays import load_labelled
from advsieve.data.decoding import Place, opened, read_all
from advsieve.data.folders import split_folder
from advsieve.data.listing import image_files, subfolders
from advsieve.errors import require

SPLITS = ("train", "test")
USUAL_SIZE, LARGEST_KEPT_SIZE = 224, 320
SAMPLED_FILES = 500


@dataclass(frozen=True)
class Survey:
    """`size` is None for photographs, which any usual input size suits."""

    names: list[str]
    channels: int
    size: int | None


def class_files(folder: Path) -> list[Path]:
    """Return the images inside class folders. One that lies beside them has no label."""
    return [path for child in subfolders(folder) for path in image_files(child)]


def header(path: Place) -> tuple[tuple[int, int], bool]:
    with opened(path) as (image, _):
        return image.size, image.mode != "P" and Image.getmodebase(image.mode) == "L"


def survey_archive(path: Path) -> Survey:
    images, labels = load_labelled(path)
    require(
        images.ndim in (3, 4) and images.shape[1] == images.shape[2] and images.shape[3:] in ((), (1,), (3,)),
        f"x in {path} has the shape {images.shape}. Store square images as N x H x W x C, with C 1 or 3.",
    )
    require(
        labels.size and labels.dtype.kind in "iuf" and 0 < labels.max() < 2**20,
        f"y in {path} must hold class indices, from 0, of at least two classes.",
    )
    names = [str(label) for label in range(int(labels.max()) + 1)]
    return Survey(names, 3 if images.shape[3:] == (3,) else 1, images.shape[1])


def survey_folders(root: Path, folders: Sequence[Path]) -> Survey:
    files = {child: image_files(child) for folder in folders for child in subfolders(folder)}
    filled = {child.name for child, paths in files.items() if paths}
    require(
        len(filled) >= 2,
        f"{root} needs images of at least two classes, and has {len(filled)}. Put each image in a folder "
        f"named after its class, such as {(folders[0] if folders else root) / 'cat' / '1.png'}.",
    )
    paths = [path for listed in files.values() for path in listed]
    sizes, greys = zip(*read_all(header, paths[:: len(paths) // SAMPLED_FILES + 1]), strict=True)
    shorter = statistics.median_low(map(min, sizes))
    keeps_size = shorter < USUAL_SIZE or (set(sizes) == {(shorter, shorter)} and shorter <= LARGEST_KEPT_SIZE)
    # Sorted by name and with the empty ones, as torchvision's ImageFolder numbers them.
    names = sorted({child.name for child in files})
    return Survey(names, 1 if all(greys) else 3, shorter if keeps_size else None)


def survey(root: Path) -> Survey:
    if (root / "test.npz").is_file():
        return survey_archive(root / "test.npz")
    return survey_folders(root, [folder for split in SPLITS if (folder := split_folder(root, split))])

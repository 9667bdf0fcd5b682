"""What a user's own data says of itself: its classes, and the size and colour of its images."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from advsieve.data.arrays import load_labelled
from advsieve.data.decoding import Place, opened, read_all
from advsieve.data.depth import deep_values, is_deep
from advsieve.data.folders import class_images, split_folder
from advsieve.data.listing import subfolders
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
    bits: int = 16


@dataclass(frozen=True)
class Header:
    """`peak` is the highest value of a 16-bit file, and None for one of 8 bits."""

    size: tuple[int, int]
    is_grey: bool
    peak: int | None


def header(path: Place) -> Header:
    with opened(path) as (image, file):
        is_grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
        return Header(image.size, is_grey, int(deep_values(image, file).max()) if is_deep(image) else None)


def bits_in_use(headers: Sequence[Header]) -> int:
    """Return the least usual depth that holds the values of all 16-bit files. One alone may just be dark."""
    peak = max((each.peak for each in headers if each.peak is not None), default=2**16 - 1)
    return next(bits for bits in (8, 10, 12, 14, 16) if peak < 2**bits)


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


def survey_folders(root: Path, folders: Sequence[Path], least_classes: int) -> Survey:
    files = {child: class_images(child) for folder in folders for child in subfolders(folder)}
    filled = {child.name for child, paths in files.items() if paths}
    require(
        len(filled) >= least_classes,
        f"{root} needs images of at least two classes, and has {len(filled)}. Put each image in a folder "
        f"named after its class, such as {(folders[0] if folders else root) / 'cat' / '1.png'}.",
    )
    paths = [path for listed in files.values() for path in listed]
    headers = read_all(header, paths[:: len(paths) // SAMPLED_FILES + 1])
    sizes = [each.size for each in headers]
    shorter = statistics.median_low(map(min, sizes))
    keeps_size = shorter < USUAL_SIZE or (set(sizes) == {(shorter, shorter)} and shorter <= LARGEST_KEPT_SIZE)
    # Sorted by name and with the empty ones, as torchvision's ImageFolder numbers them.
    names = sorted({child.name for child in files})
    channels = 1 if all(each.is_grey for each in headers) else 3
    return Survey(names, channels, shorter if keeps_size else None, bits_in_use(headers))


def survey(root: Path, class_names: Sequence[str] = ()) -> Survey:
    """Look at the data in `root`. `class_names` are the user's, if any were given."""
    if (root / "test.npz").is_file():
        return survey_archive(root / "test.npz")
    folders = [folder for split in SPLITS if (folder := split_folder(root, split, class_names))]
    return survey_folders(root, folders, 1 if class_names else 2)

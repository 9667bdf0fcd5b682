"""What a user's own data says of itself: its classes, and the size and colour of its images."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from advsieve.data.arrays import load_labelled
from advsieve.data.decoding import Encoded, opened, read_all
from advsieve.data.depth import deep_values, is_deep
from advsieve.data.folders import class_images, split_folder
from advsieve.data.labels import SPLITS, Split, names_for, split_word
from advsieve.data.listing import subfolders
from advsieve.data.parquet import ParquetRows, find_parquet
from advsieve.data.tables import LabelTable, find_tables
from advsieve.errors import require

USUAL_SIZE, LARGEST_KEPT_SIZE = 224, 320
SAMPLED_FILES = 500


@dataclass(frozen=True)
class Survey:
    """`size` is None for photographs, which any usual input size suits."""

    names: list[str]
    channels: int
    size: int | None
    bits: int = 16
    span: int | None = None
    """How far the values of a typical 16-bit file reach, from its lowest to its highest."""


@dataclass(frozen=True)
class Header:
    """`peak` is the highest value of a 16-bit file, and None for one of 8 bits."""

    size: tuple[int, int]
    is_grey: bool
    peak: int | None
    span: int | None


def header(path: Encoded) -> Header:
    with opened(path) as (image, file):
        is_grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
        if not is_deep(image):
            return Header(image.size, is_grey, None, None)
        values = deep_values(image, file)
        return Header(image.size, is_grey, int(values.max()), int(values.max()) - int(values.min()))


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


def survey_images(names: list[str], sample: Sequence[Encoded]) -> Survey:
    headers = read_all(header, sample)
    sizes = [each.size for each in headers]
    shorter = statistics.median_low(map(min, sizes))
    keeps_size = shorter < USUAL_SIZE or (set(sizes) == {(shorter, shorter)} and shorter <= LARGEST_KEPT_SIZE)
    channels = 1 if all(each.is_grey for each in headers) else 3
    spans = [each.span for each in headers if each.span is not None]
    span = statistics.median_high(spans) if spans else None
    return Survey(names, channels, shorter if keeps_size else None, bits_in_use(headers), span)


def sampled(paths: Sequence[Path]) -> Sequence[Path]:
    return paths[:: len(paths) // SAMPLED_FILES + 1]


def survey_folders(root: Path, folders: Sequence[Path], least_classes: int) -> Survey:
    files = {child: class_images(child) for folder in folders for child in subfolders(folder)}
    filled = [
        {child.name for child, paths in files.items() if paths and child.parent == each} for each in folders
    ]
    count = len(set[str]().union(*filled))
    require(
        count >= least_classes,
        f"{root} needs images of at least two classes, and has {count}. Put each image in a folder "
        f"named after its class, such as {(folders[0] if folders else root) / 'cat' / '1.png'}, or give a "
        "table of labels as dataset.labels.",
    )
    require(
        len(filled) < 2 or not all(filled) or filled[0] & filled[1],
        f"The two splits in {root} have no class in common, so their folders "
        "do not name classes. Sort the images by class, or give a table of labels as dataset.labels.",
    )
    # Sorted by name and with the empty ones, as torchvision's ImageFolder numbers them.
    names = sorted({child.name for child in files})
    return survey_images(names, sampled([path for listed in files.values() for path in listed]))


def survey_tables(
    root: Path, tables: Mapping[Split, LabelTable], given: Sequence[str], first: int | None
) -> Survey:
    labels = {path: label for table in tables.values() for path, label in table.labels.items()}
    first = next(iter(tables.values())).first_label if first is None else first
    names = list(given) or names_for(labels.values(), first)
    if "train" not in tables and (folder := split_folder(root, "train")):  # Such as Tiny ImageNet.
        names = (
            sorted({*names, *(child.name for child in subfolders(folder))}) if subfolders(folder) else names
        )
    return survey_images(names, sampled(list(labels)))


def survey_parquet(splits: Mapping[Split, ParquetRows], given: Sequence[str], first: int | None) -> Survey:
    rows = next(iter(splits.values()))
    names = list(given) or rows.own_classes(
        [label for each in splits.values() for label in each.labels], first
    )
    # The first rows, as a spread of them would mean reading every row group.
    return survey_images(names, [rows.content(row) for row in range(min(len(rows), SAMPLED_FILES))])


def survey(
    root: Path,
    class_names: Sequence[str],
    labels: Path | None,
    columns: Sequence[str] | None,
    first: int | None,
) -> Survey:
    """Look at the data in `root`. The other arguments are the user's settings, if any were given."""
    if (root / "test.npz").is_file():
        return survey_archive(root / "test.npz")
    if not labels and (parquet := find_parquet(root, columns)):
        return survey_parquet(parquet, class_names, first)
    if tables := find_tables(root, labels, columns):
        return survey_tables(root, tables, class_names, first)
    folders = [folder for split in SPLITS if (folder := split_folder(root, split, class_names))]
    found = survey_folders(root, folders, 1 if class_names else 2)
    require(
        class_names or not all(map(split_word, found.names)),
        f"{' and '.join(found.names)} in {root} seem to be splits, and no table was found that labels their "
        "images. Give one as dataset.labels, or if they are classes, list them as dataset.classes.",
    )
    return found

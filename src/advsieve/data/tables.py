"""Image files that a table labels, as in Kaggle's data sets, NIPS 2017's and ImageNet's validation set."""

import csv
import io
import os
import re
import tarfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unicodedata import normalize

from advsieve.data.content import has_image_suffix, is_image
from advsieve.data.labels import SPLIT_NAMES, Split, by_split, split_word
from advsieve.data.listing import LITTER, subfolders, visible_files
from advsieve.errors import InputError, first_line, require
from advsieve.workdir import absolute

IMAGE_COLUMNS = (
    "filename",
    "file",
    "filepath",
    "path",
    "imagepath",
    "imageid",
    "imagename",
    "image",
    "img",
    "id",
)
LABEL_COLUMNS = (
    "truelabel",
    "label",
    "labels",
    "class",
    "classid",
    "classname",
    "category",
    "target",
    "predictionstring",
)
TOP_ROWS, MOST_DEPTH, MOST_FOLDERS = 20, 4, 8
DEVKIT = "ILSVRC2012_devkit_t12.tar.gz"
TABLE_NAME = re.compile(
    rf"(?!.*submission).*\.[ct]sv|(train|val|test|labels|val_annotations)\.txt|{DEVKIT}", re.I
)


@dataclass(frozen=True)
class TableRows:
    """The name of an image and its label, and the number of the first class where the format fixes that."""

    pairs: list[tuple[str, str]]
    first_label: int | None = None


@dataclass(frozen=True)
class LabelTable:
    """`absent` counts the rows whose image is not there."""

    path: Path
    labels: dict[Path, str]
    first_label: int | None
    absent: int


def read_devkit(path: Path) -> TableRows:
    """ImageNet's own labels count its classes in an order that no model uses, so they go by WordNet id."""
    from scipy.io import loadmat

    with tarfile.open(path) as archive:

        def content(name: str) -> bytes:
            member = archive.extractfile(f"ILSVRC2012_devkit_t12/data/{name}")
            return member.read() if member else b""

        synsets = loadmat(io.BytesIO(content("meta.mat")), squeeze_me=True)["synsets"]
        numbers = content("ILSVRC2012_validation_ground_truth.txt").split()
    wordnet_ids = dict(zip(synsets["ILSVRC2012_ID"].tolist(), synsets["WNID"].tolist(), strict=True))
    return TableRows(
        [(f"ILSVRC2012_val_{row:08}", wordnet_ids[int(each)]) for row, each in enumerate(numbers, 1)]
    )


def read_cells(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = [normalize("NFC", line) for line in file if not line.startswith("sep=")]  # Excel's hint.
    delimiter = max("\t,;", key=lambda each: sum(each in line for line in lines[:TOP_ROWS]))
    delimiter = delimiter if any(delimiter in line for line in lines[:TOP_ROWS]) else " "
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]
    require(any(map(any, rows)), "It is empty")
    return list(filter(any, rows))


def plain_names(header: Sequence[str]) -> list[str]:
    return [re.sub("[ _]", "", cell).lower() for cell in header]


def read_text(path: Path, columns: Sequence[str] | None) -> TableRows:
    def is_header(row: Sequence[str]) -> bool:
        """Titles may stand above it, and a row of data may have a class that is named like a column."""
        names = set(plain_names(row))
        return (
            set(columns) <= set(row)
            if columns
            else bool(names & {*LABEL_COLUMNS} and names & {*IMAGE_COLUMNS})
        )

    cells = read_cells(path)
    header, *rows = cells[next((place for place, row in enumerate(cells[:TOP_ROWS]) if is_header(row)), 0) :]
    plain = plain_names(header)
    if columns:
        require(set(columns) <= set(header), f"Its columns are {', '.join(header)}")
        image, label = map(header.index, columns)
    elif len(header) > 1 and has_image_suffix(header[0]):  # There is no header.
        rows, image, label = [header, *rows], 0, 1
    else:
        image = next((plain.index(name) for name in IMAGE_COLUMNS if name in plain), 0)
        known = [plain.index(name) for name in LABEL_COLUMNS if name in plain]
        require(known or len(header) == 2, f"None of its columns {', '.join(header[:9])} is known as a label")
        label = known[0] if known else 1 - image
    pairs = [(row[image], row[label] if label < len(row) else "") for row in rows if image < len(row)]
    if plain[label] == "predictionstring":  # Kaggle's ImageNet: a WordNet id, and then boxes.
        pairs = [(name, text.partition(" ")[0]) for name, text in pairs]
    pairs = [
        (name.replace("\\", "/").removeprefix("./"), re.sub(r"^(\d+)\.0$", r"\1", text))
        for name, text in pairs
        if text
    ]
    return TableRows(
        pairs, 1 if {"imageid", "truelabel"} <= {plain[image], plain[label]} else None
    )  # NIPS 2017.


def read_rows(path: Path, columns: Sequence[str] | None) -> TableRows:
    try:
        return read_devkit(path) if path.name.endswith(".tar.gz") else read_text(path, columns)
    except (OSError, ValueError, KeyError, EOFError, csv.Error, tarfile.TarError) as error:
        raise InputError(
            f"Cannot read labels from {path}: {first_line(error)} Give a UTF-8 table with a row for each "
            "image, and name its two columns as dataset.columns=[IMAGE,LABEL]."
        ) from error


def flat_files(folder: Path, depth: int = MOST_DEPTH) -> Iterator[str]:
    """Yield the files in `folder`, but for those in what must be class folders, which may hold millions."""
    with os.scandir(folder) as found:
        entries = [entry for entry in found if not entry.name.startswith(LITTER)]
    yield from (entry.path for entry in entries if not entry.is_dir())
    children = [Path(entry) for entry in entries if entry.is_dir()]
    if depth and len(children) <= MOST_FOLDERS:
        for child in children:
            yield from flat_files(child, depth - 1)


def images_by_name(folder: Path, files: Iterable[str]) -> dict[str, list[str]]:
    """Return the images under each name that a table may use: any end of the path, with or without suffix."""
    index, start = defaultdict[str, list[str]](list), len(str(folder).rstrip(os.sep))
    for path in filter(is_image, files):
        parts = [folder.name, *normalize("NFC", path[start + 1 :]).split(os.sep)]  # noqa: PTH206
        for name in ("/".join(parts[depth:]) for depth in range(len(parts))):
            for form in {name, os.path.splitext(name)[0]}:  # noqa: PTH122
                index[form].append(path)
    return index


def match(path: Path, rows: TableRows, root: Path, index: dict[str, list[str]]) -> dict[str, LabelTable]:
    """Return the table's images under each `split_word`: that of its own name, or else of their folders."""
    own, start = split_word(path.name), len(str(root))
    word_of = cache(lambda folder: split_word(folder[start:]))
    found, absent = defaultdict[str, dict[str, str]](dict), 0
    for name, label in rows.pairs:
        files = index.get(name, [])
        if len(files) > 1 and own:
            files = [file for file in files if word_of(os.path.dirname(file)) == own] or files  # noqa: PTH120
        if not files:
            absent += 1
            continue
        if len(files) > 1:
            raise InputError(
                f"{name} in {path} may be {files[0]} or {files[1]}. Give the folder of its images as "
                "dataset.path, and the table as dataset.labels."
            )
        labels = found[own or word_of(os.path.dirname(files[0]))]  # noqa: PTH120
        if labels.setdefault(files[0], label) != label:
            raise InputError(f"{path} gives {name} two labels, {labels[files[0]]} and {label}. Keep one.")
    first = rows.first_label
    if any(label == "0" for _, label in rows.pairs) and not any(
        "0" in each.values() for each in found.values()
    ):
        first = 0  # The rows of absent images tell as much.
    return {
        word: LabelTable(path, {Path(file): labels[file] for file in sorted(labels)}, first, absent)
        for word, labels in found.items()
    }


def candidates(root: Path) -> Iterator[Path]:
    for folder in (root, *(child for child in subfolders(root) if child.name.lower() in SPLIT_NAMES)):
        names = (name for name in sorted(os.listdir(folder)) if not name.startswith(LITTER))  # noqa: PTH208
        yield from (folder / name for name in names if TABLE_NAME.fullmatch(name))


def is_flat(rows: TableRows, index: dict[str, list[str]], root: Path) -> bool:
    """Say whether folders cannot be what labels these images. Beside class folders, a table is only notes."""
    labels = defaultdict[str, set[str]](set)
    for name, label in rows.pairs:
        for file in index.get(name, []):
            labels[os.path.dirname(file)].add(label)  # noqa: PTH120
    folders = set(map(Path, {os.path.dirname(files[0]) for files in index.values()}))  # noqa: PTH120
    siblings = Counter(each.parent for each in folders - {root} if not split_word(each.name))
    # Two folders side by side that are not named after splits are classes.
    has_classes = any(count > 1 for count in siblings.values())
    return not has_classes and any(len(each) > 1 for each in labels.values())


def find_tables(root: Path, given: Path | None, columns: Sequence[str] | None) -> dict[Split, LabelTable]:
    """Return the table of each split: from the `given` file, or else from those in `root` and its splits."""
    if given:
        given = absolute(given)
        found = match(given, read_rows(given, columns), root, images_by_name(root, visible_files(root)))
        require(found, f"No row of {given} names an image in {root}. Check dataset.path and dataset.columns.")
        return by_split(found)
    found, index_of = {}, cache(lambda folder: images_by_name(folder, flat_files(folder)))
    for path in candidates(root) if root.is_dir() else ():
        if not (index := index_of(path.parent)):
            continue
        try:
            rows = read_rows(path, columns)
        except InputError:  # Nobody said that this file holds labels.
            continue
        if not is_flat(rows, index, root):
            continue
        for word, table in match(path, rows, root, index).items():
            require(
                found.setdefault(word, table).labels == table.labels,
                f"Both {found[word].path} and {path} label these images. Choose one as dataset.labels.",
            )
    return by_split(found)

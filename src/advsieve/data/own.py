"""The user's own data set: class folders, a table of labels or Parquet files, with or without splits."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import torch
from pydantic import Field

from advsieve.data.content import may_be_image
from advsieve.data.copies import originals
from advsieve.data.dataset import Dataset, Split
from advsieve.data.folders import class_files, split_folder
from advsieve.data.imagenet import ImageNet
from advsieve.data.images import Preprocessing
from advsieve.data.labelled import LabelledImages
from advsieve.data.labels import SPLITS
from advsieve.data.listing import visible_files
from advsieve.data.survey import USUAL_SIZE, Survey, survey
from advsieve.errors import InputError, require
from advsieve.rows import Selection
from advsieve.workdir import absolute

TRAIN_SHARE = 0.4
FEWEST_LEVELS = 32
GREY_MEAN, GREY_STD = (0.449,), (0.226,)

Side = Annotated[int, Field(ge=8, le=4096)]
Item = TypeVar("Item")


def training_share(samples: Mapping[Item, tuple[str, str]], share: float, seed: int) -> set[Item]:
    """Draw from each class, given each item's class and name, so that its place does not count."""
    classes = defaultdict[str, list[Item]](list)
    for item, (label, _) in samples.items():
        classes[label].append(item)

    def draw(item: Item) -> bytes:
        return hashlib.sha256(os.fsencode(f"{seed}/{samples[item][1]}")).digest()

    drawn = (sorted(items, key=draw)[: max(1, round(len(items) * share))] for items in classes.values())
    return {item for items in drawn for item in items}


@dataclass(frozen=True, kw_only=True)
class Folder(Dataset):
    """`folder_dataset` builds one. `train_share` of each class is set aside where there is only one split."""

    names: Sequence[str]
    channels: int
    size: int
    classes: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    size_origin: Literal["given", "images", "usual"]
    resize: int | Literal["squash"] | None
    train_share: float | None
    split_seed: int
    bits: int

    pretrained_use = "fine_tuned"

    def class_names(self) -> Sequence[str]:
        return self.names

    def preprocessing(self, model: Preprocessing | None = None, *, is_fixed: bool = False) -> Preprocessing:
        if model and (self.size_origin == "usual" or (is_fixed and self.size_origin == "images")):
            return replace(model, bits=self.bits)
        resize = self.resize if isinstance(self.resize, int) else self.size
        return Preprocessing(self.channels, self.size, resize, squash=self.resize == "squash", bits=self.bits)

    def settled(self, *, trains: bool) -> dict[str, Any]:
        share = TRAIN_SHARE * trains if self.train_share is None else self.train_share
        found = {"classes": list(self.names), "channels": self.channels, "size": self.size, "bits": self.bits}
        return found | {"train_share": share}

    @cached_property
    def pools(self) -> dict[Split, Path]:
        """The folders of class folders. Beside a table, only a training split may be one."""
        found = {
            split: folder for split in SPLITS if (folder := split_folder(self.folder, split, self.names))
        }
        if not self.tables:
            return found
        has_classes = "train" in found and "train" not in self.tables and class_files(found["train"])
        return {"train": found["train"]} if has_classes else {}

    @property
    def is_divided(self) -> bool:
        return len(self.parquet or self.pools | self.tables) == 1 and bool(self.train_share)

    def place(self, split: Split) -> Path | None:
        return next(iter(self.pools.values())) if self.is_divided else self.pools.get(split)

    @cached_property
    def listed(self) -> dict[Split, list[Path]]:
        tabled = {split: list(table.labels) for split, table in self.tables.items()}
        return {split: class_files(pool) for split, pool in self.pools.items()} | tabled

    def divided(self, samples: Mapping[Item, tuple[str, str]]) -> dict[Split, list[Item]]:
        training = training_share(samples, self.train_share or 0, self.split_seed)
        return {
            "train": [item for item in samples if item in training],
            "test": [item for item in samples if item not in training],
        }

    @cached_property
    def splits(self) -> dict[Split, list[Path]]:
        # Training files come first, so an unseen file that is a copy of one is what goes.
        kept = set(originals([path for paths in self.listed.values() for path in paths]))
        splits = {split: [path for path in paths if path in kept] for split, paths in self.listed.items()}
        if not self.is_divided:
            return splits
        ((split, paths),) = splits.items()
        if self.tables:
            return self.divided({path: (self.tables[split].labels[path], path.name) for path in paths})
        depth = len(self.pools[split].parts)
        return self.divided({path: (path.parts[depth], "/".join(path.parts[depth:])) for path in paths})

    @cached_property
    def parquet_splits(self) -> dict[Split, list[int]]:
        """The rows of each split. As with files, only the first of those with the same bytes is used."""
        first: dict[str, tuple[Split, int]] = {}
        for split, rows in self.parquet.items():
            for row, digest in enumerate(rows.digests()):
                first.setdefault(digest, (split, row))
        if self.is_divided:
            return self.divided(
                {row: (self.parquet[split].labels[row], name) for name, (split, row) in first.items()}
            )
        return {split: [row for own, row in first.values() if own == split] for split in self.parquet}

    def stored_as(self, split: Split) -> Split:
        """Return the split of the Parquet files that `split` is drawn from."""
        return next(iter(self.parquet)) if self.parquet and self.is_divided else split

    def files(self, split: Split) -> list[Path]:
        if self.is_archive or self.parquet:
            return super().files(self.stored_as(split))
        return self.splits.get(split, [])

    def open(self, split: Split, files: Sequence[Path], preprocessing: Preprocessing) -> LabelledImages:
        whole = super().open(self.stored_as(split), files, preprocessing)
        if not self.parquet:
            return whole
        rows = torch.tensor(self.parquet_splits[split], dtype=torch.long)
        return LabelledImages(Selection(whole.images, rows), whole.labels[rows])

    def left_out(self) -> list[str]:
        """Count the files that are or may be images and that no split uses, by the cause."""
        listed = {str(path) for paths in self.listed.values() for path in paths}
        others = (path for path in visible_files(self.folder) if path not in listed and may_be_image(path))
        causes = Counter(self.cause_for(Path(path)) for path in others)
        counts = [f"{count} {'file' if count == 1 else 'files'} {cause}" for cause, count in causes.items()]
        if absent := sum({table.path: table.absent for table in self.tables.values()}.values()):
            counts.append(f"{absent} {'row' if absent == 1 else 'rows'} without an image")
        return counts

    def cause_for(self, path: Path) -> str:
        pools = self.pools.values()
        if self.tables:
            return "without a label"
        if path.parent == self.folder or path.parent in pools:
            return "outside any class folder"
        if any(pool in path.parents for pool in pools):
            return "in no format that is read"
        return f"in the unused folder {path.relative_to(self.folder).parts[0]}"

    def describe(self) -> str:
        shown = [*self.names[:5], "..."] if self.classes > 5 else self.names
        found = f"{self.classes} classes ({', '.join(shown)})"
        if self.is_archive:
            return found
        splits, stored = (self.parquet_splits, self.parquet) if self.parquet else (self.splits, self.listed)
        training, unseen = (len(splits.get(split, [])) for split in SPLITS)
        found += f", {training} training images and {unseen} unseen"
        if self.bits < 16:
            found += f", with {self.bits}-bit values in 16-bit files"
        left_out = [] if self.parquet else self.left_out()
        if copies := sum(map(len, stored.values())) - training - unseen:
            left_out.insert(0, f"{copies} exact {'copy' if copies == 1 else 'copies'}")
        if left_out:
            found += f", leaving out {' and '.join(left_out)}"
        return found


def listed_names(classes: Sequence[str | int] | Path | int) -> list[str]:
    if isinstance(classes, int):
        raise InputError(f"classes takes names, such as [cat,dog], not the number {classes}.")
    if isinstance(classes, Path):
        try:
            lines = absolute(classes).read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(
                f"classes={classes} is not a UTF-8 text file. Give one with a name a line, or [cat,dog]."
            ) from error
        classes = [line.strip() for line in lines if line.strip()]
    names = list(map(str, classes))
    require(
        len(set(names)) == len(names) >= 2, "classes must name each of at least two classes, and each once."
    )
    return names


def folder_dataset(
    *,
    name: str,
    data_root: Path,
    path: Path | None = None,
    labels: Path | None = None,
    columns: tuple[str, str] | None = None,
    first_label: Literal[0, 1] | None = None,
    classes: list[str | int] | Path | int | None = None,
    channels: Literal[1, 3] | None = None,
    size: Side | None = None,
    resize: Side | Literal["squash"] | None = None,
    train_share: Annotated[float, Field(ge=0, lt=1)] | None = None,
    split_seed: int = 0,
    bits: Annotated[int, Field(ge=8, le=16)] | None = None,
) -> Folder:
    """Return the user's own data set. What is not given is read from the images.

    Args:
        name: what results call it, and its folder in `data_root` unless `path` is given.
        data_root: where data sets are kept.
        path: the folder of class folders, of splits, of Parquet files, or of `train.npz` and `test.npz`.
        labels, columns, first_label: as for any `Dataset`.
        classes: the names in the model's order, or a text file with one a line.
        channels: 1 for grey, or 3 for RGB.
        size: the side of the model's input.
        resize: the shorter side before the centre crop, or `squash`.
        train_share: the share of each class to train on, where there is only one split.
        split_seed: draws that share.
        bits: how many bits of a 16-bit file's values are in use.
    """
    root = absolute(path or data_root / name)
    require(
        root.is_dir(),
        f"{f'{path} is not a folder' if path else 'there is no folder to read'}. "
        "Give dataset.path=DIR, where DIR holds a folder of images for each class.",
    )
    require(size or not resize, "resize needs the size to crop to. Also give dataset.size.")
    require(
        not (size and isinstance(resize, int) and resize < size),
        f"resize={resize} is the shorter side before the crop, so it must be at least size={size}.",
    )
    given = [] if classes is None else listed_names(classes)
    is_settled = given and channels and size and bits
    found = Survey([], 3, None) if is_settled else survey(root, given, labels, columns, first_label)
    names = given or found.names
    require(len(names) > 1, f"{root} needs images of at least two classes, and has {len(names)}.")
    levels = (found.span or 0) >> (found.bits - 8)
    require(
        bits or not found.span or levels >= min(FEWEST_LEVELS, found.span // 4),
        f"The highest value in the 16-bit files of {root} needs {found.bits} bits, which would leave a "
        f"typical file {levels + 1} grey levels. Remove outlying values or an offset, "
        f"or confirm with dataset.bits={found.bits}.",
    )
    is_grey = (channels or found.channels) == 1
    return Folder(
        name=name,
        data_root=data_root,
        path=path,
        labels=labels,
        columns=columns,
        first_label=first_label,
        names=names,
        classes=len(names),
        channels=1 if is_grey else 3,
        size=size or max(8, found.size or USUAL_SIZE),
        size_origin="given" if size else "images" if found.size else "usual",
        resize=resize,
        mean=GREY_MEAN if is_grey else ImageNet.mean,
        std=GREY_STD if is_grey else ImageNet.std,
        train_share=train_share,
        split_seed=split_seed,
        bits=bits or found.bits,
    )

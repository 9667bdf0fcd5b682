"""Encoded images with their labels in Parquet files, as the Hugging Face hub stores them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from advsieve.data.decoding import UnreadableImageError, read_all
from advsieve.data.images import Preprocessing
from advsieve.data.labels import Split, by_split, class_indices, names_for, split_word
from advsieve.data.listing import LITTER
from advsieve.errors import InputError, first_line, require

IMAGE_COLUMNS, LABEL_COLUMNS = ("image", "img"), ("label", "labels", "fine_label")
KEPT_BYTES = 2**29
"""Of row groups that were read. A group is the least that Parquet can read."""

known_digests: dict[object, list[str]] = {}


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)} Download or write it again.") from error


class ParquetRows:
    """The rows of several files in turn. `columns` names the image's and the label's, if they are unusual."""

    def __init__(self, paths: Sequence[Path], columns: Sequence[str] | None) -> None:
        self.paths, self.groups, counts, largest = list(paths), list[tuple[Path, int]](), [], 1
        for path in paths:
            with opened(path) as file:
                schema, metadata = file.schema_arrow, file.metadata
            for group in range(metadata.num_row_groups):
                self.groups.append((path, group))
                counts.append(metadata.row_group(group).num_rows)
                largest = max(largest, metadata.row_group(group).total_byte_size)
            choices = [[name] for name in columns] if columns else (IMAGE_COLUMNS, LABEL_COLUMNS)
            found = [next((name for name in names if name in schema.names), "") for names in choices]
            require(
                all(found),
                f"{path} has the columns {', '.join(schema.names)}. Name the two to use as "
                "dataset.columns=[IMAGE,LABEL].",
            )
        self.image, self.label = found
        self.starts = np.cumsum([0, *counts])
        features = (
            json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        )
        self.names: list[str] = features.get(self.label, {}).get("names", [])
        """What the file calls each number in its labels, if it does."""
        self.group = lru_cache(max(1, KEPT_BYTES // largest))(self.read_group)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def read_group(self, number: int) -> Any:
        path, group = self.groups[number]
        with opened(path) as file:
            return file.read_row_group(group, [self.image]).column(0)

    def content(self, row: int) -> bytes:
        number = int(np.searchsorted(self.starts, row, "right")) - 1
        cell = self.group(number)[int(row - self.starts[number])].as_py()
        content = cell.get("bytes") if isinstance(cell, dict) else cell
        if not isinstance(content, bytes):
            raise InputError(
                f"The column {self.image} of {self.groups[number][0]} must hold image files' bytes."
            )
        return content

    def digests(self) -> list[str]:
        """Return one for each image. Every stage opens the data anew, so a process remembers them."""
        state = self.image, *((path, path.stat().st_ctime_ns) for path in self.paths)
        if state not in known_digests:
            known_digests[state] = [hashlib.sha256(self.content(row)).hexdigest() for row in range(len(self))]
        return known_digests[state]

    @cached_property
    def labels(self) -> list[str]:
        labels = []
        for path in self.paths:
            with opened(path) as file:
                labels += file.read([self.label]).column(0).to_pylist()
        require(
            labels and all(isinstance(label, int | str) and label != -1 for label in labels),
            f"Not every row of {self.paths[0].parent} has one class in its column {self.label}. The hub "
            "writes -1 where a split's labels are withheld: use another split.",
        )
        return list(map(str, labels))

    def own_classes(self, labels: Sequence[str], first: int | None) -> list[str]:
        """Return the classes of these files, among whose splits there are those `labels`."""
        if not self.names:
            return names_for(labels, first)
        return (
            self.names if len(set(self.names)) == len(self.names) else list(map(str, range(len(self.names))))
        )

    def class_indices(self, names: Sequence[str], first: int | None) -> list[int]:
        """Go by the file's names for its numbers where those are among `names`."""
        if not self.names:
            return class_indices(self.labels, names, first, self.paths[0])
        numbers = class_indices(self.labels, self.names, 0, self.paths[0])
        if set(self.names) <= set(names):
            return class_indices([self.names[number] for number in numbers], names, None, self.paths[0])
        require(
            len(self.names) == len(names),
            f"{self.paths[0]} has {len(self.names)} classes ({', '.join(self.names[:3])} and so on), which "
            f"are not among these {len(names)}: {', '.join(names[:3])} and so on. Use dataset=folder.",
        )
        return numbers


class ParquetImages:
    """Decodes the `rows` that are asked for."""

    def __init__(self, rows: ParquetRows, preprocessing: Preprocessing) -> None:
        self.rows, self.preprocessing = rows, preprocessing

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: Tensor, /) -> Tensor:
        images = torch.empty(len(positions), *self.preprocessing.shape, dtype=torch.uint8)
        ordered, places = positions.sort()  # So that each row group is read once.
        contents = list(map(self.rows.content, ordered.tolist()))

        def read(content: bytes) -> Tensor:
            try:
                return self.preprocessing.read(content)
            except UnreadableImageError as error:
                row = int(ordered[contents.index(content)])
                where = f"in row {row} of the split that starts with {self.rows.paths[0]}"
                raise UnreadableImageError(where, error.reason) from error

        for place, image in zip(places.tolist(), read_all(read, contents), strict=True):
            images[place] = image
        return images


def find_parquet(root: Path, columns: Sequence[str] | None) -> dict[Split, ParquetRows]:
    """Return the rows of each split, from the files in `root` and in its folders that hold images."""
    found = defaultdict[str, list[Path]](list)
    for path in sorted([*root.glob("*.parquet"), *root.glob("*/*.parquet")]):
        if not any(part.startswith(LITTER) for part in path.relative_to(root).parts):
            with opened(path) as file:
                if any(
                    column.physical_type == "BYTE_ARRAY" and column.logical_type.type == "NONE"
                    for column in file.schema
                ):
                    found[split_word(str(path.relative_to(root)))].append(path)
    splits = by_split(found)
    for paths in splits.values():
        require(
            paths[0].parent == paths[-1].parent,
            f"{paths[0].parent} and {paths[-1].parent} may hold the same images. Give one as dataset.path.",
        )
    return {split: ParquetRows(paths, columns) for split, paths in splits.items()}

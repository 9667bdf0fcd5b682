"""Adversarial images that were made elsewhere, and which clean image each was made from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from advsieve.data.arrays import load_arrays
from advsieve.data.decoding import pixels_of, read_all
from advsieve.data.images import Preprocessing, to_tensor
from advsieve.data.listing import image_files
from advsieve.errors import require
from advsieve.pixels import Pixels
from advsieve.workdir import absolute

# Other libraries' clipping can leave a float this far outside [0, 1].
ROUNDING = 1e-5


@dataclass(frozen=True)
class ArrayImages:
    """Images N x C x H x W in an array that may be mapped from a file."""

    array: NDArray[Any]
    path: Path

    def read(self, positions: Tensor, clean: Tensor) -> Tensor:
        """Return the images at `positions`. They are model inputs, whatever their `clean` sources."""
        rows = self.array[positions.numpy()]
        if rows.dtype == np.uint8:
            return torch.from_numpy(rows)
        require(
            (np.abs(rows - 0.5) <= 0.5 + ROUNDING).all(),
            f"{self.path} holds floats outside [0, 1]. Undo any normalisation, or divide by 255.",
        )
        return torch.from_numpy(rows.astype(np.float32).clip(0, 1))


@dataclass(frozen=True)
class FileImages:
    """Image files, which go through the model's `preprocessing` unless they are its output already."""

    paths: Sequence[Path]
    preprocessing: Preprocessing

    def read(self, positions: Tensor, clean: Tensor) -> Tensor:
        """Return the files at `positions`, whose sources the model takes as the uint8 images `clean`.

        A file of the input size may be a saved model input, or an attack on a source of that size which is
        still to be resized and cropped. Only the right one of the two readings lines up with `clean`.
        """
        paths, images = [self.paths[position] for position in positions.tolist()], torch.empty_like(clean)
        for row, readings in enumerate(read_all(self.readings, paths)):
            images[row] = readings[(readings.float() - clean[row]).flatten(1).norm(dim=1).argmin()]
        return images

    def readings(self, path: Path) -> Tensor:
        usual = self.preprocessing
        image = pixels_of(path, usual.channels, usual.bits)
        return torch.stack([to_tensor(way.fit(image)) for way in usual.ways_to_fit(image.size)])


def endings(name: str) -> list[tuple[str, ...]]:
    """Return `cat/1` and `1` for `cat/1.png`: the longest first, and without the extension."""
    parts = Path(name).with_suffix("").parts
    return [parts[start:] for start in range(len(parts))]


def match_names(names: Sequence[str], sources: Sequence[str], origin: Path) -> list[int | None]:
    """Return the source whose path ends most like each name, if there is one."""
    ending_so: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for position, source in enumerate(sources):
        for ending in endings(source):
            ending_so[ending].append(position)
    folders = {part for source in sources for part in Path(source).parent.parts}
    found = []
    for name in names:
        # `cat/1` was not made from `dog/1`, though `adversarial/1` may be.
        bare_counts = Path(name).parent.name not in folders
        usable = (ending for ending in endings(name) if len(ending) > 1 or bare_counts)
        fitting = next((ending_so[ending] for ending in usable if ending in ending_so), [])
        require(
            len(fitting) < 2,
            f"{name} in {origin} could come from {' or '.join(sources[each] for each in fitting[:2])}. "
            "Keep it in a folder named like its source's, and give the sources different names.",
        )
        found.append(fitting[0] if fitting else None)
    return found


@dataclass(frozen=True, kw_only=True)
class ExternalImages:
    """Takes the place of an attack. The sources are the data set's unseen images.

    `path` is a folder whose files are named like their sources, a `.npy` array with a row for each
    source, or a `.npz` with such an array `x` and, for only some sources, their `indices` or `names`.
    """

    path: Path | None = None
    knew_detector: bool = False
    pixels: Pixels = "uint8"

    def __post_init__(self) -> None:
        require(
            self.path and (self.place.is_dir() or (self.is_array and self.place.is_file())),
            f"path={self.path or 'null'} must be the adversarial images: a folder, a .npy or a .npz file.",
        )

    @property
    def place(self) -> Path:
        return absolute(self.path)

    @property
    def is_array(self) -> bool:
        return self.place.suffix.lower() in (".npy", ".npz") and not self.place.is_dir()

    def files(self) -> list[Path]:
        paths = [self.place] if self.is_array else image_files(self.place)
        require(paths, f"{self.place} holds no images.")
        return paths

    def arrays(self) -> dict[str, NDArray[Any]]:
        arrays = load_arrays(self.place, "numpy.savez(path, x=images)")
        require(
            "x" in arrays and arrays["x"].ndim,
            f"{self.place} must hold the images as the array x, but holds {list(arrays)}.",
        )
        return arrays

    def open(self, files: Sequence[Path], preprocessing: Preprocessing) -> ArrayImages | FileImages:
        """Return the images as the target takes them: uint8, or float in [0, 1]."""
        if not self.is_array:
            return FileImages(files, preprocessing)
        images, (channels, height, width) = self.arrays()["x"], preprocessing.shape
        require(
            images.dtype == np.uint8 or images.dtype.kind == "f",
            f"{self.place} holds {images.dtype}. Store uint8, or floats in [0, 1].",
        )
        stored = images[..., None] if images.ndim == 3 else images
        stored = stored.transpose(0, 3, 1, 2) if stored.shape[1:] == (height, width, channels) else stored
        require(
            stored.shape[1:] == preprocessing.shape,
            f"{self.place} has the shape {images.shape}, not N x {channels} x {height} x {width}. "
            "Store images of the model's input size, with the channels first or last.",
        )
        return ArrayImages(stored, self.place)

    def sources(self, files: Sequence[Path], unseen: Sequence[str]) -> list[int | None]:
        """Return the position of each image's source among the `unseen` ones, or None."""
        if not self.is_array:
            return match_names([str(path.relative_to(self.place)) for path in files], unseen, self.place)
        arrays = self.arrays()
        count = len(arrays["x"])
        if "names" in arrays:
            names = arrays["names"]
            require(
                names.shape == (count,) and names.dtype.kind == "U" and all(Path(n).name for n in names),
                f"names in {self.place} must hold a file name for each of the {count} images.",
            )
            return match_names(names.tolist(), unseen, self.place)
        require(
            "indices" in arrays or count == len(unseen),
            f"{self.place} holds {count} images, and the data set has {len(unseen)} unseen ones. "
            "Give their sources: numpy.savez(path, x=images, indices=positions), or names=file_names.",
        )
        indices = arrays.get("indices", np.arange(count))
        require(
            indices.shape == (count,) and np.isin(indices, np.arange(len(unseen))).all(),
            f"indices in {self.place} must hold a position from 0 to {len(unseen) - 1} for each image.",
        )
        return list(map(int, indices))

    def paired_rows(self, files: Sequence[Path], unseen: Sequence[str]) -> dict[int, int]:
        """Return the row of each unseen image's adversarial image, for those that have one."""
        rows: dict[int, int] = {}
        for row, source in enumerate(self.sources(files, unseen)):
            if source is not None:
                require(
                    rows.setdefault(source, row) == row,
                    f"{self.place} holds two images made from {unseen[source]}. Give each attack a job.",
                )
        require(
            rows,
            f"No image in {self.place} is named like an unseen image of the data set, such as {unseen[0]}. "
            "Give each its source's name; the extension may differ.",
        )
        return rows

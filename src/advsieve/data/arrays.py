"""A split stored as one NumPy archive: images `x` and labels `y`."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from advsieve.data.images import Preprocessing
from advsieve.data.labelled import LabelledImages, from_arrays
from advsieve.errors import InputError, require


def load_arrays(path: Path, remedy: str) -> dict[str, NDArray[Any]]:
    """Return the arrays in a `.npz`, or a `.npy` as `x`, mapped. Nothing is unpickled."""
    try:
        if path.suffix.lower() == ".npy":
            return {"x": np.lib.format.open_memmap(path, "r")}
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: it is damaged, or is not an archive of plain arrays. "
            f"Write it again with {remedy}."
        ) from error


def load_labelled(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    arrays = load_arrays(path, "numpy.savez(path, x=images, y=labels)")
    require(
        {"x", "y"} <= arrays.keys(),
        f"{path} must hold the arrays x (images) and y (labels), but holds {list(arrays)}.",
    )
    return arrays["x"], arrays["y"]


def read_npz(path: Path, preprocessing: Preprocessing, classes: int) -> LabelledImages:
    images, labels = load_labelled(path)
    size, channels = preprocessing.size, preprocessing.channels
    shapes = [(size, size, channels), (size, size)] if channels == 1 else [(size, size, channels)]
    require(
        images.shape[1:] in shapes and len(images),
        f"x in {path} has the shape {images.shape}, not N x {size} x {size} x {channels}. "
        "Choose the matching `dataset`, or reorder the axes.",
    )
    require(
        images.dtype == np.uint8,
        f"x in {path} is {images.dtype}. Store whole grey levels from 0 to 255 as uint8.",
    )
    require(
        labels.shape in ((len(images),), (len(images), 1)),
        f"y in {path} has the shape {labels.shape}. Store a class for each of the {len(images)} images.",
    )
    require(
        labels.dtype.kind in "iuf" and np.isin(labels, np.arange(classes)).all(),
        f"y in {path} must hold class indices from 0 to {classes - 1}. If they start at 1, subtract it.",
    )
    return from_arrays(images, labels.reshape(-1).astype(np.int64))

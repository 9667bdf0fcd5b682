"""Images that a Python caller holds: tensors, arrays, or a torch `Dataset`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from advsieve.data.dataset import Dataset, Split
from advsieve.data.images import Preprocessing, to_tensor
from advsieve.data.labelled import LabelledImages
from advsieve.errors import InputError, first_line, require
from advsieve.pixels import as_uint8, check_images

BATCH = 128


def as_image(item: Any) -> Tensor:
    """Return C x H x W, from a PIL image, or from an array with its channels first, last or absent."""
    if isinstance(item, Image.Image):
        return to_tensor(item if item.mode == "L" else item.convert("RGB"))
    if not isinstance(item, Tensor | np.ndarray) or item.ndim not in (2, 3):
        found = getattr(item, "shape", type(item))
        raise InputError(f"An image must be a tensor or array C x H x W, or a PIL image, not {found}.")
    image = item.detach().cpu() if isinstance(item, Tensor) else torch.from_numpy(item.copy())
    if image.ndim == 2:
        return image[None]
    return image.permute(2, 0, 1) if len(image) not in (1, 3) and image.shape[2] in (1, 3) else image


def as_labels(labels: Any, count: int) -> Tensor:
    advice = f"Give one class index for each of the {count} images"
    try:
        found = labels.cpu() if isinstance(labels, Tensor) else torch.from_numpy(np.array(labels))
    except (TypeError, ValueError) as error:
        raise InputError(f"{advice}: {first_line(error)}") from error
    require(found.shape in ((count,), (count, 1)), f"{advice}, not labels of the shape {tuple(found.shape)}.")
    require(torch.equal(found.long().to(found.dtype), found), f"{advice}, as a whole number.")
    return found.long().flatten()


@dataclass(frozen=True)
class Items:
    """Anything with a length whose items are images, or start with an image and its label. Read on demand."""

    items: Any

    def __len__(self) -> int:
        return len(self.items)

    def read(self, positions: Sequence[int]) -> tuple[Tensor, list[Any]]:
        """Return the images as uint8, and the labels of those that have one."""
        found = [self.items[position] for position in positions]
        rows = [each if isinstance(each, tuple | list) else (each,) for each in found]
        images = [as_image(row[0]) for row in rows]
        shapes = {tuple(image.shape) for image in images}
        require(len(shapes) == 1, f"The images must share one shape, and have {sorted(shapes)}. Resize them.")
        check_images(batch := torch.stack(images))
        return as_uint8(batch), [row[1] for row in rows if len(row) > 1]

    def __getitem__(self, positions: Tensor, /) -> Tensor:
        return self.read(positions.tolist() or [0])[0][: len(positions)]


@dataclass(frozen=True)
class HeldSplit(LabelledImages):
    """`content` is a digest of its images and labels."""

    shape: tuple[int, ...]
    content: str


def hold(images: Any, labels: Any = None, classify: Callable[[Tensor], Tensor] | None = None) -> HeldSplit:
    """Check the images a batch at a time. Without `labels`, items bring theirs, or `classify` gives them."""
    require(
        hasattr(images, "__len__")
        and hasattr(images, "__getitem__")
        and not isinstance(images, str | Mapping),
        f"The data must be tensors or a torch Dataset with a length, not {type(images).__name__}. "
        "For a DataLoader, pass its dataset.",
    )
    require(len(images), "There are no images.")
    items, digest, found = Items(images), hashlib.sha256(), list[Any]()
    for start in range(0, len(items), BATCH):
        batch, own = items.read([max(0, start - 1), *range(start, min(start + BATCH, len(items)))])
        digest.update(
            batch[1:].contiguous().numpy().data
        )  # The extra first one ties all batches to one shape.
        if labels is None:
            found += own[1:] or (classify(batch[1:]).tolist() if classify else [])
    require(
        found or labels is not None,
        "The images have no labels. Pass (images, labels), or a Dataset of such pairs.",
    )
    labels = as_labels(found if labels is None else labels, len(items))
    digest.update(labels.numpy().tobytes() + str(batch.shape[1:]).encode())
    return HeldSplit(items, labels, tuple(batch.shape[1:]), digest.hexdigest())


@dataclass(frozen=True, kw_only=True)
class HeldDataset(Dataset):
    """Its images are the model's input already, and the model does its own normalisation."""

    splits: Mapping[str, HeldSplit]
    channels: int
    size: int
    classes: int

    mean, std = (0.0,), (1.0,)

    def class_names(self) -> Sequence[str]:
        return [str(label) for label in range(self.classes)]

    def preprocessing(self, model: Preprocessing | None = None, *, is_fixed: bool = False) -> Preprocessing:
        width = self.splits["test"].shape[2]
        return Preprocessing(self.channels, self.size, self.size, width=None if width == self.size else width)

    def has(self, split: Split) -> bool:
        return split in self.splits

    def files(self, split: Split) -> list[Path]:
        return []

    def open(self, split: Split, files: Sequence[Path], preprocessing: Preprocessing) -> LabelledImages:
        return self.splits[split]

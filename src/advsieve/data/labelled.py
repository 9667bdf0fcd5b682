"""Images with their labels."""

from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from advsieve.data.images import Preprocessing, to_pillow
from advsieve.rows import Rows


@dataclass(frozen=True)
class ResizedImages:
    """uint8 `images`, brought to a model's input when they are asked for."""

    images: Tensor
    preprocessing: Preprocessing

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, positions: Tensor, /) -> Tensor:
        resized = torch.empty(len(positions), *self.preprocessing.shape, dtype=torch.uint8)
        for row, image in enumerate(self.images[positions]):
            resized[row] = self.preprocessing.read(to_pillow(image))
        return resized


@dataclass(frozen=True)
class LabelledImages:
    """uint8 images C x H x W, which may be read lazily, and one class index for each."""

    images: Rows
    labels: Tensor

    def fitted(self, preprocessing: Preprocessing) -> "LabelledImages":
        """Return them as a model takes them. Only an array may still have another size."""
        if isinstance(self.images, Tensor) and self.images.shape[1:] != preprocessing.shape:
            return LabelledImages(ResizedImages(self.images, preprocessing), self.labels)
        return self


def from_arrays(images: ArrayLike, labels: ArrayLike) -> LabelledImages:
    """Take uint8 images N x H x W x C, or N x H x W if they are grey."""
    pixels = torch.as_tensor(images)
    pixels = pixels.unsqueeze(1) if pixels.ndim == 3 else pixels.permute(0, 3, 1, 2)
    return LabelledImages(pixels.contiguous(), torch.as_tensor(labels).long())

"""Images with their labels."""

from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from advsieve.rows import Rows


@dataclass(frozen=True)
class LabelledImages:
    """uint8 images C x H x W, which may be read lazily, and one class index for each."""

    images: Rows
    labels: Tensor


def from_arrays(images: ArrayLike, labels: ArrayLike) -> LabelledImages:
    """Take uint8 images N x H x W x C, or N x H x W if they are grey."""
    pixels = torch.as_tensor(images)
    pixels = pixels.unsqueeze(1) if pixels.ndim == 3 else pixels.permute(0, 3, 1, 2)
    return LabelledImages(pixels.contiguous(), torch.as_tensor(labels).long())

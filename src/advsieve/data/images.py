"""From an image file to the 8-bit pixels that the target takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from advsieve.data.decoding import Place, decode

LONGEST_ASPECT = 32


@dataclass(frozen=True)
class Preprocessing:
    """Resize the shorter side to `resize` (both sides, if `squash`), then crop the centre to `size`."""

    channels: int
    size: int
    resize: int
    interpolation: str = "bilinear"
    squash: bool = False

    def read(self, path: Place) -> Tensor:
        """Return the file as a uint8 tensor C x size x size."""
        return to_tensor(self.fit(decode(path, self.channels).image))

    def geometry(self, sides: Sequence[int]) -> list[tuple[int, int]]:
        """Return for both `sides` of an image the length after the resize, and where the crop starts."""
        lengths = (self.resize if self.squash else self.resize * side // min(sides) for side in sides)
        return [(length, round((length - self.size) / 2)) for length in lengths]

    def fit(self, image: Image.Image) -> Image.Image:
        # Resampling an image that already has the input size would erase the traces that detectors read.
        if image.size == (self.size, self.size):
            return image
        method = Image.Resampling[self.interpolation.upper()]
        (width, left), (height, top) = self.geometry(image.size)
        right, bottom = left + self.size, top + self.size
        if max(width, height) <= LONGEST_ASPECT * self.resize:
            return image.resize((width, height), method).crop((left, top, right, bottom))
        # A thin strip would grow to gigabytes. Resampling only the crop can round differently, so it is
        # kept for those.
        across, down = image.width / width, image.height / height
        return image.resize(
            (self.size, self.size), method, (left * across, top * down, right * across, bottom * down)
        )


def to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def to_pillow(image: Tensor) -> Image.Image:
    return Image.fromarray(image.permute(1, 2, 0).squeeze(2).cpu().numpy())

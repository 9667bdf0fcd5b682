"""From an image file to the 8-bit pixels that the target takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from advsieve.data.decoding import Encoded, pixels_of

LONGEST_ASPECT = 32


@dataclass(frozen=True)
class Preprocessing:
    """Resize the shorter side to `resize` (both sides, if `squash`), then crop the centre to `size`.

    Args:
        channels: 1 for grey, or 3 for RGB.
        size: the height of the model's input.
        resize: what `size` corresponds to before the crop, so usually at least `size`.
        interpolation: the name of one of Pillow's filters.
        squash: whether to give up the image's proportions.
        width: that of the model's input, if it is not `size`.
        keeps_input_size: whether an image that has the input size counts as resized and cropped already.
        bits: how many bits of a 16-bit file's values are in use.
        border: a colour. With one, the longer side is resized to `resize`, and the rest is filled with it.
        floors_crop: whether a crop that cannot be centred exactly moves up and left, as in `transformers`.
    """

    channels: int
    size: int
    resize: int
    interpolation: str = "bilinear"
    squash: bool = False
    width: int | None = None
    keeps_input_size: bool = False
    bits: int = 16
    border: tuple[int, ...] | None = None
    floors_crop: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        """The channels, height and width of the model's input."""
        return self.channels, self.size, self.width or self.size

    @property
    def input_size(self) -> tuple[int, int]:
        """The width and height of the model's input, in Pillow's order."""
        return self.width or self.size, self.size

    def read(self, path: Encoded | Image.Image) -> Tensor:
        """Return a uint8 tensor of `shape`, from a path, a file's bytes, an open file or a PIL image."""
        return to_tensor(self.fit(pixels_of(path, self.channels, self.bits)))

    def leaves_alone(self, size: tuple[int, int]) -> bool:
        """Say whether the model takes an image of this width and height as it is."""
        return size == self.input_size and (self.keeps_input_size or self.resize == self.size)

    def ways_to_fit(self, size: tuple[int, int]) -> list["Preprocessing"]:
        """Return this, and for an image of the input size also the way that takes it as a saved input."""
        if size == self.input_size and not self.leaves_alone(size):
            return [self, replace(self, keeps_input_size=True)]
        return [self]

    def resized(self, size: tuple[int, int]) -> tuple[int, int]:
        """Return the width and height that an image of `size` has before the crop."""
        (width, height), least_width = size, self.resize * self.input_size[0] // self.size
        if self.squash:
            return least_width, self.resize
        if self.border or (self.width and not self.floors_crop):  # As timm's ResizeKeepRatio rounds.
            ratio = (max if self.border else min)(width / least_width, height / self.resize)
            return max(1, round(width / ratio)), max(1, round(height / ratio))
        if height * self.input_size[0] <= width * self.size:
            return self.resize * width // height, self.resize
        return least_width, least_width * height // width

    def geometry(self, sides: Sequence[int]) -> list[tuple[int, int]]:
        """Return for an image's height and width the length after the resize, and where the crop starts.

        The start is negative where the resized image is smaller than the input, and is padded.
        """
        lengths = zip(self.resized((sides[1], sides[0]))[::-1], self.shape[1:], strict=True)
        return [
            (length, (int if self.floors_crop or length < kept else round)((length - kept) / 2))
            for length, kept in lengths
        ]

    def fit(self, image: Image.Image) -> Image.Image:
        """Return `image` resized and cropped."""
        if self.leaves_alone(image.size):
            return image
        method = Image.Resampling[self.interpolation.upper()]
        (height, top), (width, left) = self.geometry((image.height, image.width))
        right, bottom = left + self.input_size[0], top + self.size
        if max(width, height) <= LONGEST_ASPECT * self.resize:
            canvas = Image.new(image.mode, self.input_size, self.border or 0)
            canvas.paste(image.resize((width, height), method), (-left, -top))
            return canvas
        # A thin strip would grow to gigabytes. Resampling only the crop can round differently, so it is
        # kept for those.
        across, down = image.width / width, image.height / height
        box = (
            max(0, left) * across,
            max(0, top) * down,
            min(width, right) * across,
            min(height, bottom) * down,
        )
        return image.resize(self.input_size, method, box)


def to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def to_pillow(image: Tensor) -> Image.Image:
    return Image.fromarray(image.permute(1, 2, 0).squeeze(2).cpu().numpy())

"""From an image file to the 8-bit pixels that the target takes."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from advsieve.errors import InputError, first_line

SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
MAX_PIXELS = 150_000_000


@dataclass(frozen=True)
class Preprocessing:
    """Resize the shorter side to `resize` (both sides, if `squash`), then crop the centre to `size`."""

    channels: int
    size: int
    resize: int
    interpolation: str = "bilinear"
    squash: bool = False

    def read(self, path: Path) -> Tensor:
        """Return the file as a uint8 tensor C x size x size."""
        return to_tensor(self.fit(read_image(path, self.channels)))

    def fit(self, image: Image.Image) -> Image.Image:
        # Resampling an image that already has the input size would erase the traces that detectors read.
        if image.size == (self.size, self.size):
            return image
        shorter = min(image.size)
        width, height = (self.resize if self.squash else self.resize * side // shorter for side in image.size)
        left, top = (round((side - self.size) / 2) for side in (width, height))
        resized = image.resize((width, height), Image.Resampling[self.interpolation.upper()])
        return resized.crop((left, top, left + self.size, top + self.size))


def read_image(path: Path, channels: int) -> Image.Image:
    """Return the file upright, as 8-bit grey or RGB."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            if file.width * file.height > MAX_PIXELS:
                raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I;16"):  # Pillow's own conversion clips these at 255.
                image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
            return image.convert("L" if channels == 1 else "RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(
            f"Cannot read the image {path}: {first_line(error)} Replace or remove it."
        ) from error


def to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def to_pillow(image: Tensor) -> Image.Image:
    return Image.fromarray(image.permute(1, 2, 0).squeeze(2).cpu().numpy())

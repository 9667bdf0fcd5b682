"""Harmless changes, which show whether a detector sees attacks or merely any change."""

import io
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch import Tensor

from advsieve.data.images import to_pillow, to_tensor
from advsieve.pixels import as_float, as_uint8
from advsieve.randomness import image_generators

Change = Callable[[Image.Image], Image.Image]


def jpeg(image: Image.Image) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=75)
    return Image.open(file)


def resize(image: Image.Image) -> Image.Image:
    """Shrink to three quarters and enlarge again."""
    smaller = image.resize((image.width * 3 // 4, image.height * 3 // 4), Image.Resampling.BILINEAR)
    return smaller.resize(image.size, Image.Resampling.BILINEAR)


USUAL_CHANGES: dict[str, Change] = {"jpeg": jpeg, "resize": resize}
HELD_OUT_CHANGES: dict[str, Change] = {
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(0.8)),
    "sharpen": lambda image: image.filter(ImageFilter.UnsharpMask(radius=1, percent=50, threshold=0)),
    "gamma": lambda image: image.point(lambda level: round(255 * (level / 255) ** 0.8)),
}


def change_images(images: Tensor, name: str) -> Tensor:
    """Return uint8 `images` after the change `name`."""
    change = (USUAL_CHANGES | HELD_OUT_CHANGES)[name]
    return torch.stack([to_tensor(change(to_pillow(image))) for image in images])


def matched_noise(clean: Tensor, adversarial: Tensor, seed: int) -> Tensor:
    """Return `clean` with each attack's own changes moved to random places and given random signs.

    A sign that would leave [0, 1] is turned round, so L0, L2 and L-infinity sizes all stay the attack's.
    """
    start = as_float(clean).flatten(1)
    noise = (as_float(adversarial).flatten(1) - start).numpy()
    for row, generator in zip(noise, image_generators(clean, seed, "control"), strict=True):
        generator.shuffle(row)
        row *= generator.integers(2, size=len(row), dtype=np.int8) * 2 - 1
    forward, backward = start + torch.from_numpy(noise), start - torch.from_numpy(noise)
    noisy = torch.where((forward < 0) | (forward > 1), backward, forward).clamp(0, 1).view(clean.shape)
    return as_uint8(noisy) if adversarial.dtype == torch.uint8 else noisy

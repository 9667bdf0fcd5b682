"""Harmless changes, which show whether a detector sees attacks or merely any change."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor

from advsieve.features.resaving import jpeg_compress, resample, through_pillow
from advsieve.pixels import as_float, as_uint8
from advsieve.randomness import image_generators

Change = Callable[[Tensor], Tensor]


def warmer(image: Image.Image) -> Image.Image:
    """Shift the colour balance: 6% more red and 6% less blue. A grey image gets the gain of red."""
    gains = (1.06, 1.0, 0.94)[: len(image.getbands())]
    return image.point([min(255, round(gain * level)) for gain in gains for level in range(256)])


def screenshot(image: Image.Image) -> Image.Image:
    """Enlarge to 125%, as a display does, and shrink back, as the model's preprocessing then does."""
    shown = image.resize((image.width * 5 // 4, image.height * 5 // 4), Image.Resampling.BICUBIC)
    return shown.resize(image.size, Image.Resampling.BILINEAR)


def saved_as_webp(image: Image.Image) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "WEBP", quality=80)
    return Image.open(file).convert(image.mode)


def captioned(image: Image.Image) -> Image.Image:
    """Write a word in white at the bottom left, a tenth of the image high and at least 8 pixels."""
    marked = image.copy()
    ImageDraw.Draw(marked).text(
        (1, image.height - 1), "Photo", fill="white", anchor="lb", font_size=max(8, image.height // 10)
    )
    return marked


USUAL_CHANGES: dict[str, Change] = {
    "jpeg": partial(jpeg_compress, quality=75),
    "resize": partial(resample, share=0.75),
}
EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(0.8)),
    "sharpen": lambda image: image.filter(ImageFilter.UnsharpMask(radius=1, percent=50, threshold=0)),
    "gamma": lambda image: image.point(lambda level: round(255 * (level / 255) ** 0.8)),
    "colour": warmer,
    "screenshot": screenshot,
    "webp": saved_as_webp,
    "text": captioned,
}
FURTHER_CHANGES: dict[str, Change] = {name: partial(through_pillow, change=EDITS[name]) for name in EDITS}
"""For a detector that is fitted on harmless changes. No fit may use the last four, which stay held out."""


def change_images(images: Tensor, name: str) -> Tensor:
    """Return uint8 `images` after the change `name`."""
    return (USUAL_CHANGES | FURTHER_CHANGES)[name](images)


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

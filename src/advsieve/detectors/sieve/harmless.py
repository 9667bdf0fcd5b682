"""What cameras and ordinary software do to an image, at random strengths: sieve learns to let these through.

Colour balance, enlarging, WebP and text are left out on purpose. They are the protocol's held-out controls.
"""

from collections.abc import Callable

import numpy as np
import scipy
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from advsieve.features import jpeg_compress, resample

Levels = NDArray[np.float32]
Edit = Callable[[Generator, Levels], Levels]

RESAMPLINGS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)


def log_uniform(draw: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** draw.random())


def rounded(levels: Levels) -> Tensor:
    return torch.from_numpy(np.rint(levels).clip(0, 255).astype(np.uint8))


def blurred(levels: Levels, radius: float) -> Levels:
    return np.asarray(scipy.ndimage.gaussian_filter(levels, radius, axes=(1, 2), truncate=3))


def contrast(draw: Generator, levels: Levels) -> Levels:
    return levels + (levels - draw.uniform(0, 255)) * draw.uniform(-0.2, 0.2)


def gamma(draw: Generator, levels: Levels) -> Levels:
    return np.asarray(255 * (levels.clip(0) / 255) ** log_uniform(draw, 0.65, 1.5))


def sharpen(draw: Generator, levels: Levels) -> Levels:
    return levels + (levels - blurred(levels, draw.uniform(0.6, 2))) * draw.uniform(0.2, 1)


def denoise(draw: Generator, levels: Levels) -> Levels:
    """Blur everywhere, or only where the detail is fainter than a threshold."""
    detail = levels - blurred(levels, draw.uniform(0.4, 1.1))
    threshold = log_uniform(draw, 2, 12) if draw.random() < 0.4 else 255
    return np.asarray(levels - detail.clip(-threshold, threshold))


def denoise_colour(draw: Generator, levels: Levels) -> Levels:
    colour = levels - levels.mean(0)
    return np.asarray(levels - colour + blurred(colour, draw.uniform(0.5, 2)))


def resize(draw: Generator, levels: Levels) -> Levels:
    method = RESAMPLINGS[draw.integers(len(RESAMPLINGS))]
    return resample(rounded(levels)[None], draw.uniform(0.5, 1), method)[0].float().numpy()


def jpeg(draw: Generator, levels: Levels) -> Levels:
    """Half of the time the image was cropped afterwards, so that its blocks start anywhere."""
    top, left = draw.integers(8, size=2) if draw.random() < 0.5 else (0, 0)
    whole = rounded(np.pad(levels, ((0, 0), (top, 0), (left, 0)), "reflect"))
    return jpeg_compress(whole[None], int(draw.integers(50, 98)))[0, :, top:, left:].float().numpy()


def camera(draw: Generator, levels: Levels) -> Levels:
    """Add a sensor's shot noise, then reduce it, apply a tone curve, sharpen and mostly compress."""
    noise = draw.standard_normal(levels.shape, np.float32) * np.sqrt(levels / 255 + 0.1)
    levels = levels + noise * log_uniform(draw, 0.5, 4)
    levels = sharpen(draw, gamma(draw, denoise(draw, denoise_colour(draw, levels))))
    return jpeg(draw, levels) if draw.random() < 0.8 else levels


EDITS: dict[Edit, float] = {
    contrast: 0.06,
    gamma: 0.13,
    sharpen: 0.25,
    denoise: 0.08,
    denoise_colour: 0.03,
    resize: 0.07,
    jpeg: 0.28,
    camera: 0.1,
}
"""How often each is drawn: most often those that are most easily taken for an attack."""
SECOND_EDIT_SHARE = 0.3


def harmless_change(draw: Generator, image: Tensor, share: float) -> Tensor:
    """With the probability `share`, return the uint8 `image` after one of `EDITS`, or two in turn."""
    if draw.random() >= share:
        return image
    count = 2 if draw.random() < SECOND_EDIT_SHARE else 1
    for index in draw.choice(len(EDITS), count, p=list(EDITS.values())):
        image = rounded(list(EDITS)[index](draw, image.float().numpy()))
    return image

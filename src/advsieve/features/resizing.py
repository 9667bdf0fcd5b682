"""The resize and crop of `Preprocessing.fit`, with a gradient."""

from functools import lru_cache

import numpy as np
from PIL import Image
from torch import Tensor

from advsieve.data.images import Preprocessing
from advsieve.features.jpeg import constant


@lru_cache(maxsize=16)
def resampling_weights(side: int, resized: int, start: int, size: int, interpolation: str) -> np.ndarray:
    """Return the `side` x `size` matrix that resizes and crops one axis: Pillow's resize of the identity."""
    identity = Image.fromarray(np.eye(side, dtype=np.float32))
    first, last = max(0, start), min(resized, start + size)
    box = (first * side / resized, 0, last * side / resized, side)
    weights = identity.resize((last - first, side), Image.Resampling[interpolation.upper()], box)
    return np.pad(np.array(weights), ((0, 0), (first - start, start + size - last)))


def resize_and_crop(images: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Return what `preprocessing.fit` makes of float `images` of any size.

    Pillow also rounds, and clips a cubic's overshoot between its two passes. This does neither.
    """
    sides = images.shape[-2:]
    if preprocessing.leaves_alone((sides[1], sides[0])):
        return images
    down, across = (
        constant(resampling_weights(side, *axis, size, preprocessing.interpolation), images)
        for side, axis, size in zip(
            sides, preprocessing.geometry(sides), preprocessing.shape[1:], strict=True
        )
    )
    border = constant(preprocessing.border or [0], images).view(-1, 1, 1) / 255
    return (down.T @ (images - border) @ across + border).clamp(0, 1)

"""Bit-depth reduction."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from advsieve.arguments import NUMBER, checked
from advsieve.pixels import Images, as_float, check_images

BitDepth = Annotated[int, Field(ge=1, le=7), NUMBER]


@checked
def reduce_bit_depth(images: Images, bit_depth: BitDepth) -> Tensor:
    """Round to 2**bit_depth evenly spaced values in [0, 1]: float32, or float64 if the images are.

    Args:
        images: N x C x H x W, uint8 or float in [0, 1].
        bit_depth: From 1 to 7.
    """
    top = top_level(bit_depth)
    check_images(images)
    levels = as_lossless_float(images).mul(top).round_()
    # A tensor as the divisor gives the same bits on every device, as in `as_float`.
    return levels / torch.full((), top, dtype=levels.dtype, device=levels.device)


def top_level(bit_depth: int) -> int:
    """Return the largest whole number that `bit_depth` bits hold."""
    return (1 << bit_depth) - 1


def as_lossless_float(images: Tensor) -> Tensor:
    """Like `as_float`, but keep float64, whose distinct values float32 would merge."""
    return images if images.dtype == torch.float64 else as_float(images)

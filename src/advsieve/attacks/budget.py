"""L-infinity budgets, on float and on 8-bit pixels."""

import math
from typing import Annotated

import torch
from pydantic import AfterValidator
from torch import Tensor

from advsieve.arguments import NUMBER, checked
from advsieve.errors import require
from advsieve.pixels import Pixels, as_float, as_uint8


def within_pixel_range(size: float) -> float:
    """Return `size` if a pixel can change by that much."""
    hint = f" For {size:g} grey levels, write {size:g}/255." if 1 < size <= 255 else ""
    require(0 < size <= 1, f"Input should be above 0 and at most 1, the whole pixel range.{hint}")
    return size


PixelChange = Annotated[float, AfterValidator(within_pixel_range), NUMBER]


def whole_levels(eps: float) -> int:
    """Return how many grey levels fit in `eps`, forgiving the round-off in a fraction such as 8/255."""
    return math.floor(eps * 255 + 1e-4)


def usable_eps(eps: float, pixels: Pixels) -> float:
    """Return the part of `eps` that such pixels can use."""
    return whole_levels(eps) / 255 if pixels == "uint8" else eps


@checked
def check_eps(eps: PixelChange, pixels: Pixels) -> None:
    """Refuse a budget `eps` that is too small to change such `pixels`."""
    require(
        usable_eps(eps, pixels) > 0,
        f"eps={eps:g} is less than one grey level, so no 8-bit pixel could change. "
        "Use at least 1/255, or pixels=float.",
    )


def bounds(images: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """Return the least and the greatest value that each pixel may take."""
    return (images - eps).clamp_(min=0), (images + eps).clamp_(max=1)


def quantize(images: Tensor, pixels: Pixels) -> Tensor:
    """Return the nearest images that `pixels` allows: under uint8, what saving and reloading would give."""
    return as_float(as_uint8(images)) if pixels == "uint8" else images


def per_image(values: Tensor) -> Tensor:
    """Shape one value an image so that it broadcasts over N x C x H x W."""
    return values[:, None, None, None]


def project(adversarial: Tensor, images: Tensor, eps: float | None) -> Tensor:
    """Return the nearest valid images within `eps` of `images`. A NaN pixel goes back to its clean value."""
    adversarial = torch.where(adversarial.isnan(), images, adversarial)
    return adversarial.clamp_(0, 1) if eps is None else adversarial.clamp_(*bounds(images, eps))


def round_within_norm(
    adversarial: Tensor, images: Tensor, radius: float | Tensor, order: float, stretch: float = 1
) -> Tensor:
    """Round each change to grey levels, at the largest scale up to `stretch` that keeps to its `radius`."""
    change = stretch * (project(adversarial, images, None) - images)

    def rounded(share: Tensor) -> Tensor:
        return quantize(images + change * per_image(share), "uint8")

    fitting, trial = images.new_zeros(len(images)), images.new_ones(len(images))
    for halving in range(1, 13):
        fits = (rounded(trial) - images).flatten(1).norm(p=order, dim=1) <= radius
        fitting = torch.where(fits, trial, fitting)
        trial = (fitting + 0.5**halving).clamp_(max=1)
    return rounded(fitting)

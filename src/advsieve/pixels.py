"""The two forms of an image batch: N x C x H x W, as uint8 or as float in [0, 1]."""

from typing import Literal

import torch
from pydantic import SkipValidation
from torch import Tensor

from advsieve.errors import InputError, require

Pixels = Literal["uint8", "float"]
Images = SkipValidation[Tensor]
"""A batch in a checked signature. It is left to `check_images`, whose errors say more."""


def check_layout(images: Tensor) -> None:
    """Refuse anything but a uint8 or float tensor N x C x H x W, without reading its values."""
    require(isinstance(images, Tensor), f"images must be a torch tensor, not {type(images).__name__}.")
    require(
        images.ndim == 4 and 0 not in images.shape[1:],
        f"images must have the shape N x C x H x W, not {tuple(images.shape)}.",
    )
    require(
        images.dtype == torch.uint8 or images.is_floating_point(),
        f"images must be uint8, or float in [0, 1], not {images.dtype}.",
    )


def check_images(images: Tensor) -> None:
    """Refuse a wrong layout, and floats that are NaN or outside [0, 1]."""
    check_layout(images)
    if images.is_floating_point() and len(images):
        low, high = torch.stack(images.detach().aminmax()).tolist()
        if not 0 <= low <= high <= 1:
            raise InputError(
                f"Float images must lie in [0, 1], but these span {low:.4g} to {high:.4g}. "
                "Pass uint8 or divide by 255, and normalise inside the model."
            )


def as_float(images: Tensor) -> Tensor:
    """Return float32 in [0, 1]. Every grey level has exactly one float form, on any device."""
    if images.dtype != torch.uint8:
        return images.float()
    # With a Python scalar CUDA multiplies by the reciprocal, which can differ in the last bit.
    return images.float().div_(torch.full((), 255.0, device=images.device))


def as_uint8(images: Tensor) -> Tensor:
    """Return the nearest grey levels, as saving to a file would."""
    return images if images.dtype == torch.uint8 else images.float().mul(255).round_().to(torch.uint8)


def sent(values: Tensor, device: torch.device) -> Tensor:
    """Return `values` on `device`. A plain `to` from the CPU would first wait for all of a GPU's work."""
    # CUDA has read ordinary memory by the time that the call returns, but not pinned memory.
    return values.to(device, non_blocking=values.is_cpu and device.type != "cpu" and not values.is_pinned())

"""JPEG compression with a gradient (Shin and Song 2017), after libjpeg as Pillow sets it up."""

import io
from functools import cache

import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor
from torch.nn import functional

from advsieve.pixels import sent

BLOCK = 8
TO_YCBCR = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))
TO_RGB = ((1.0, 0.0, 1.402), (1.0, -0.344136, -0.714136), (1.0, 1.772, 0.0))


@cache
def quantization_tables(quality: int) -> list[list[int]]:
    """Return the luminance and the chrominance table, read from a file that the real encoder wrote."""
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, "JPEG", quality=quality)
    return list(Image.open(file).quantization.values())  # type: ignore[attr-defined]


def with_gradient_of(stand_in: Tensor, value: Tensor) -> Tensor:
    """Return exactly `value`, through which gradients flow as through `stand_in`."""
    return value.detach() + (stand_in - stand_in.detach())


def constant(values: ArrayLike, like: Tensor) -> Tensor:
    """Return `values` with the type and on the device of `like`."""
    return sent(torch.as_tensor(values, dtype=like.dtype), like.device)


def mix_channels(matrix: tuple[tuple[float, ...], ...], planes: Tensor) -> Tensor:
    return torch.einsum("oc,nchw->nohw", constant(matrix, planes), planes)


def pad_to_multiple(planes: Tensor, down: int, across: int) -> Tensor:
    height, width = planes.shape[-2:]
    return functional.pad(planes, (0, -width % across, 0, -height % down), "replicate")


def subsample(chroma: Tensor) -> Tensor:
    """Average 2 x 2 pixels. libjpeg rounds halves down and up in turn, along each row."""
    mean = functional.avg_pool2d(pad_to_multiple(chroma, 2, 2 * BLOCK), 2)
    bias = (1 + torch.arange(mean.shape[-1], device=mean.device) % 2) / 4
    return with_gradient_of(mean, (mean + bias).floor())


def quantize_blocks(planes: Tensor, table: list[int]) -> Tensor:
    """Round the cosine transform of each 8 x 8 block of zero-centred `planes` to the steps in `table`."""
    index = torch.arange(BLOCK, dtype=planes.dtype, device=planes.device)
    basis = functional.normalize(torch.cos(index[:, None] * (index + 0.5) * torch.pi / BLOCK), dim=1)
    transform, steps = torch.kron(basis, basis), constant(table, planes)
    blocks = functional.pixel_unshuffle(pad_to_multiple(planes, BLOCK, BLOCK)[:, :, None], BLOCK)
    coefficients = blocks.movedim(2, -1) @ transform.T / steps
    # The cube's slope is greatest where a coefficient is about to round the other way.
    rounded = with_gradient_of((coefficients - coefficients.round()) ** 3, coefficients.round())
    decoded = functional.pixel_shuffle(((rounded * steps) @ transform).movedim(-1, 2), BLOCK)[:, :, 0]
    return decoded[..., : planes.shape[-2], : planes.shape[-1]].clamp(-128, 127)


def differentiable_jpeg(images: Tensor, quality: int) -> Tensor:
    """Return grey or RGB float `images` after JPEG at `quality`, with the chroma at half size (4:2:0)."""
    luminance_table, chrominance_table = quantization_tables(quality)
    levels = images * 255 - 128
    if images.shape[1] == 1:
        return (quantize_blocks(levels, luminance_table) + 128) / 255
    planes = mix_channels(TO_YCBCR, levels)
    planes = with_gradient_of(planes, planes.round())
    luminance = quantize_blocks(planes[:, :1], luminance_table)
    chroma = quantize_blocks(subsample(planes[:, 1:]), chrominance_table)
    chroma = functional.interpolate(chroma, scale_factor=2, mode="bilinear")
    planes = torch.cat([luminance, chroma[..., : images.shape[-2], : images.shape[-1]]], 1)
    return ((mix_channels(TO_RGB, planes) + 128) / 255).clamp(0, 1)

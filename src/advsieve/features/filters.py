"""High-pass filters in the Fourier domain."""

from functools import lru_cache
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from advsieve.arguments import Positive, checked
from advsieve.pixels import Images, as_float, check_images

Filter = Literal["ideal", "gaussian", "butterworth"]

# On a CPU, a batch goes faster in chunks whose spectra stay in the cache.
_CPU_CHUNK_VALUES = 1 << 19


@checked
def high_pass(images: Images, cutoff: Positive, filter: Filter = "butterworth") -> Tensor:
    """Remove each channel's low frequencies.

    The result is signed float32, in units where the images span [0, 1], and is differentiable.

    Args:
        images: N x C x H x W, uint8 or float in [0, 1].
        cutoff: A distance from DC, in bins.
        filter: `ideal`, `gaussian` or `butterworth`.
    """
    check_images(images)
    if not len(images):  # The FFT libraries refuse an empty batch.
        return as_float(images)
    height, width = images.shape[2:]
    gain = torch.from_numpy(_gain(height, width, cutoff, filter)).to(images.device)
    step = max(1, _CPU_CHUNK_VALUES // images[0].numel()) if images.is_cpu else len(images)
    filtered: list[Tensor] = [
        torch.fft.irfft2(torch.fft.rfft2(as_float(chunk)) * gain, s=(height, width))
        for chunk in images.split(step)
    ]
    return filtered[0] if len(filtered) == 1 else torch.cat(filtered)


# An array is cached, not a tensor: one made in inference mode could not enter a later backward pass.
@lru_cache(maxsize=8)
def _gain(height: int, width: int, cutoff: float, filter: Filter) -> NDArray[np.float32]:
    """Return the filter's response over the half spectrum of a real FFT."""
    rows = np.arange(height)
    vertical, horizontal = np.minimum(rows, height - rows), np.arange(width // 2 + 1)
    distance = np.sqrt(vertical[:, None] ** 2 + horizontal**2)
    gain = np.empty(distance.shape, np.float32)
    with np.errstate(divide="ignore", over="ignore"):  # Infinities give the right limits, as at DC.
        if filter == "ideal":
            gain[:] = distance > cutoff
        elif filter == "gaussian":
            gain[:] = -np.expm1(-((distance / cutoff) ** 2) / 2)
        else:
            gain[:] = 1 / (1 + (cutoff / distance) ** 4)
    return gain

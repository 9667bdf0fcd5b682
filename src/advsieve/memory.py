"""How many images go through a network at once, and what happens when a GPU cannot hold that many."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")

ROW_MULTIPLE = 4
"""Batches are padded to a multiple of this. Stray rows take other kernels, which round differently."""
BYTES_A_PHOTO = 240 * 10**6
"""The room that an image of 224 x 224 is given: some three times what ResNet50's input gradient takes."""
USUAL_BYTES = 8 * 10**9
MOST_ON_A_CPU, MOST_ON_A_GPU = 64, 1024
"""On a CPU, larger batches of float32 maps fall out of the cache."""
MOST_HALVINGS = (MOST_ON_A_GPU // ROW_MULTIPLE).bit_length() - 1

logger = logging.getLogger(__name__)

halvings: Counter[str] = Counter()
"""How often each kind of device has run out of memory in the present stage."""


def batch_size(images: Tensor, device: torch.device | None = None) -> int:
    """Return how many such images to send through a network at once on `device` (by default their own)."""
    device = device or images.device
    most, pixels = MOST_ON_A_CPU, MOST_ON_A_CPU * 32 * 32
    if device.type != "cpu":
        # The whole memory and not the free part, so that the same card always makes the same batches.
        size = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else USUAL_BYTES
        most, pixels = MOST_ON_A_GPU, 2 ** (size // BYTES_A_PHOTO).bit_length() * 224 * 224 // 2
    fitting = min(most, pixels // (images.shape[-2] * images.shape[-1])) >> halvings[device.type]
    return max(ROW_MULTIPLE, fitting - fitting % ROW_MULTIPLE)


def within_memory(device: torch.device, work: Callable[[], Result]) -> Result:
    """Return `work()`. Each time that it runs out of memory, halve `batch_size` and start it again."""
    while True:
        try:
            return work()
        except torch.OutOfMemoryError:
            if halvings[device.type] >= MOST_HALVINGS:
                raise
        # Only here, after the handler, has the error let go of the failed attempt's tensors.
        halvings[device.type] += 1
        logger.warning("%s ran out of memory. Going on with batches of half the size.", device)
        torch.cuda.empty_cache()

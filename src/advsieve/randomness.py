"""Random draws that depend on a seed and an image, never on its batch or on the caller's random state."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch
from torch import Tensor

from advsieve.pixels import as_float

CPU = torch.device("cpu")


def image_generators(images: Tensor, seed: int, purpose: str) -> list[np.random.Generator]:
    """Return one generator an image. Different `purpose`s give independent streams."""
    prefix = f"{purpose}:{seed}:".encode()
    return [
        np.random.default_rng(int.from_bytes(hashlib.sha256(prefix + image.tobytes()).digest()[:16]))
        for image in as_float(images.detach()).cpu().numpy()
    ]


def own_generators(device: torch.device) -> AbstractContextManager[None]:
    """Hand back the states of torch's generators for the CPU and for `device` afterwards."""
    return torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)


def reseed(seed: int, device: torch.device) -> None:
    """Seed the generators for the CPU and for `device`. `torch.manual_seed` would seed every other GPU's."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Draw the same numbers on the CPU and on `device`, whatever the process drew before."""
    with own_generators(device):
        reseed(seed, device)
        yield

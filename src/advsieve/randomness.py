"""Random draws that depend on a seed and an image, never on its batch or on global state."""

import hashlib

import numpy as np
from torch import Tensor

from advsieve.pixels import as_float


def image_generators(images: Tensor, seed: int, purpose: str) -> list[np.random.Generator]:
    """Return one generator an image. Different `purpose`s give independent streams."""
    prefix = f"{purpose}:{seed}:".encode()
    return [
        np.random.default_rng(int.from_bytes(hashlib.sha256(prefix + image.tobytes()).digest()[:16]))
        for image in as_float(images.detach()).cpu().numpy()
    ]

"""Files with more than 8 bits a value. Cameras and scanners often use only 10, 12 or 14 of their 16."""

import re
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

DEEP_LAYOUT = re.compile(r";16[BLN]|\b65535\b")
TIFF_BITS_PER_SAMPLE = 258


def is_deep(image: Image.Image) -> bool:
    """Say whether the values have over 8 bits. For colours Pillow knows that only until they are loaded."""
    tiles = getattr(image, "tile", None)
    if image.mode.startswith(("I", "F")):
        return True
    return bool(tiles and image.format in ("PNG", "TIFF", "PPM") and DEEP_LAYOUT.search(str(tiles[0].args)))


def deep_values(image: Image.Image, file: IO[bytes] | None) -> NDArray[np.uint16]:
    """Return the values of a deep image on a scale of 16 bits. `file` is what it was opened from."""
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        (declared, *_) = getattr(image, "tag_v2", {}).get(TIFF_BITS_PER_SAMPLE, [16])
        return np.asarray(image, np.uint16) << np.uint16(16 - declared)
    if image.mode in ("I", "F"):  # Pillow would clip them to 0 to 255, whatever their range.
        raise ValueError("It has signed or 32-bit values, where 8 or 16 unsigned bits are needed")
    if file is None:
        raise ValueError("Pillow drops the low byte of its 16-bit colours, so pass the file or its bytes")
    import cv2

    file.seek(0)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
    if values is None:
        raise ValueError("Its 16-bit colours could not be decoded")
    return np.asarray(values[..., ::-1], np.uint16)


def to_8_bits(image: Image.Image, file: IO[bytes] | None, bits: int) -> Image.Image:
    """Keep the highest 8 of the `bits` that are in use."""
    if bits == 16 and not image.mode.startswith(("I", "F")):
        return image  # Of colours Pillow keeps the high byte by itself.
    values = deep_values(image, file)
    if int(values.max()) >> bits:
        raise ValueError(
            f"It has values up to {values.max()}, and the data set's 16-bit files were taken to use {bits} "
            "bits. If they use more, set dataset.bits"
        )
    return Image.fromarray((values >> (bits - 8)).astype(np.uint8))

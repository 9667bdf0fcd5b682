"""How a file stores its pixels: without loss, as JPEG at some quality, or with another kind of loss."""

import io
import os
from functools import cache
from typing import IO, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

Encoding = Literal["lossless", "jpeg", "webp", "other"]
"""`webp` is lossy WebP, and `other` any other encoding that may lose detail."""

# Pillow does not say when a file in one of these is lossless after all.
MAY_BE_LOSSY = ("AVIF", "BLP", "DDS", "FTEX", "HEIF", "ICNS", "JPEG2000", "PCD")


def coarseness(image: JpegImageFile) -> NDArray[np.float64]:
    """Return the mean logarithm of each component's quantisation steps."""
    return np.array([np.log(np.maximum(image.quantization[table], 1)).mean() for *_, table in image.layer])


@cache
def standard_coarseness() -> NDArray[np.float64]:
    """Return the coarseness of libjpeg's luminance and two chrominance tables, at qualities 1 to 100."""
    rows = []
    for quality in range(1, 101):
        file = io.BytesIO()
        Image.new("RGB", (1, 1)).save(file, "JPEG", quality=quality)
        file.seek(0)
        rows.append(coarseness(JpegImageFile(file)))
    return np.stack(rows)


def jpeg_quality(image: JpegImageFile) -> int:
    """Return the highest libjpeg quality whose tables are at least as coarse as those of `image`."""
    own = coarseness(image)[:3]
    return max(1, int((standard_coarseness()[:, : len(own)] >= own - 1e-9).all(1).sum()))


def is_lossless_webp(file: IO[bytes]) -> bool:
    """Pillow does not tell the two kinds of WebP apart. The name of the chunk that holds the pixels does."""
    file.seek(12)
    while (header := file.read(8)) and not header.startswith((b"VP8 ", b"VP8L")):
        length = int.from_bytes(header[4:], "little")
        file.seek(16 if header.startswith(b"ANMF") else length + length % 2, os.SEEK_CUR)
    return header.startswith(b"VP8L")


def encoding_of(image: Image.Image, file: IO[bytes]) -> tuple[Encoding, int | None]:
    """Return the encoding of `image`, which was opened from `file`, and the quality of a JPEG."""
    if isinstance(image, JpegImageFile):
        return "jpeg", jpeg_quality(image)
    if image.format == "WEBP":
        return ("lossless" if is_lossless_webp(file) else "webp"), None
    compression = str(image.info.get("compression"))
    may_be_lossy = image.format in MAY_BE_LOSSY or "jpeg" in compression or "webp" in compression
    return ("other" if may_be_lossy else "lossless"), None

"""Image files as people have them, decoded to upright 8-bit grey or RGB."""

import os
import stat
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError

from advsieve.errors import InputError, first_line

# Pillow knows dozens more, and hands some to outside programs. An upload should not choose among those.
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF")
CONTAINERS = {"L": ("1", "LA", "P", "RGB", "RGBA"), "RGB": ("P", "RGBA")}
MAX_PIXELS = 150_000_000
MOST_THREADS = 8
SMALL_FILE = 20_000

Place = str | Path
Outcome = TypeVar("Outcome")


class UnreadableImageError(InputError):
    def __init__(self, path: Place, reason: str) -> None:
        super().__init__(path, reason)  # With these arguments it survives the way back from another process.
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"Cannot read the image {self.path}. {self.reason} Replace or remove it."


@dataclass(frozen=True)
class Picture:
    """A file's first frame at its own size, and how it was stored."""

    image: Image.Image
    is_converted: bool
    """`image` is more than a copy of the stored values: its colours, depth or transparency differ."""
    is_lossy: bool
    has_more_frames: bool


def reason_for(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"It has more than {MAX_PIXELS:,} pixels."
    if isinstance(error, UnidentifiedImageError):
        return "It is damaged, or is not PNG, JPEG, WebP, BMP or TIFF."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    line = first_line(error)
    return line[0].upper() + line[1:]


@contextmanager
def opened(path: Place) -> Iterator[tuple[Image.Image, BinaryIO]]:
    """Read the header alone. Whatever fails, here or in the block, becomes an `UnreadableImageError`."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116
            raise ValueError("It is not a regular file")  # Opening a pipe would wait for ever.
        with open(path, "rb") as file, Image.open(file, formats=FORMATS) as image:  # noqa: PTH123
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image, file
    except Exception as error:  # Pillow's readers report damage with many unrelated types.
        raise UnreadableImageError(path, reason_for(error)) from error


def is_lossy(image: Image.Image, file: BinaryIO) -> bool:
    if image.format != "WEBP":
        return image.format in ("JPEG", "MPO") or "jpeg" in str(image.info.get("compression"))
    # Pillow does not tell the two kinds of WebP apart. The name of the chunk that holds the pixels does.
    file.seek(12)
    while (header := file.read(8)) and not header.startswith((b"VP8 ", b"VP8L")):
        length = int.from_bytes(header[4:], "little")
        file.seek(16 if header.startswith(b"ANMF") else length + length % 2, os.SEEK_CUR)
    return not header.startswith(b"VP8L")


def holds_only(image: Image.Image, mode: str, wanted: str) -> bool:
    """Say whether a palette, say, or opaque RGBA, is just another container for `wanted` pixels."""
    if mode not in CONTAINERS[wanted]:
        return False
    if image.has_transparency_data and any(image.convert("RGBA").getchannel("A").histogram()[:255]):
        return False
    return wanted == "RGB" or len({band.tobytes() for band in image.convert("RGB").split()}) == 1


def decode(path: Place, channels: int) -> Picture:
    """Alpha is dropped, not blended, as by the `convert("RGB")` that feeds most classifiers."""
    with opened(path) as (image, file):
        if image.mode in ("I", "F"):  # Pillow would clip them to 0 to 255, whatever their range.
            raise ValueError("It has signed or 32-bit values, where 8 or 16 unsigned bits are needed")
        mode, has_more_frames = image.mode, getattr(image, "is_animated", False)
        ImageOps.exif_transpose(image, in_place=True)
        lossy = is_lossy(image, file)
        if mode.startswith("I;16"):  # Pillow clips grey ones, and keeps the high byte of coloured ones.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        wanted = "L" if channels == 1 else "RGB"
        converted = mode != wanted and not holds_only(image, mode, wanted)
        return Picture(image.convert(wanted), converted, lossy, has_more_frames)


def read_all(read: Callable[[Place], Outcome], paths: Sequence[Place]) -> list[Outcome]:
    """Return `read` of each file. Small files take no threads, which would only queue for the interpreter."""
    threads = 1
    with suppress(OSError):
        if any(Path(path).stat().st_size > SMALL_FILE for path in paths[::16]):
            threads = min(MOST_THREADS, torch.get_num_threads())
    # Pillow warns of odd metadata. The filter is global, so it is set here and not in each thread.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(read, paths) if threads > 1 else map(read, paths))

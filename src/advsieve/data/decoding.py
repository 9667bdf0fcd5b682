"""Image files as people have them, decoded to upright 8-bit grey or RGB."""

import io
import os
import re
import stat
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

import torch
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError
from PIL.IcoImagePlugin import IcoImageFile
from PIL.PpmImagePlugin import PpmImageFile
from pillow_heif import register_heif_opener

from advsieve.data.depth import is_deep, to_8_bits
from advsieve.data.encodings import Encoding, encoding_of
from advsieve.errors import InputError, first_line

register_heif_opener()

# Every raster format that Pillow decodes itself. It hands EPS, WMF and the content of IPTC to other
# programs, which an upload must not be able to start. Those without a signature come last.
FORMATS = (
    *("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF", "PPM", "JPEG2000", "QOI", "PSD", "ICO"),
    *("ICNS", "CUR", "DDS", "BLP", "FTEX", "PCX", "DCX", "SGI", "SUN", "FITS", "FLI", "MSP", "PIXAR", "XBM"),
    *("XPM", "XVTHUMB", "MCIDAS", "DIB", "GBR", "TGA", "PCD", "IM", "IMT", "SPIDER"),
)
CONTAINERS = {"L": ("1", "LA", "P", "RGB", "RGBA"), "RGB": ("RGBA",)}
Turn = Image.Transpose
TURNS = {
    2: Turn.FLIP_LEFT_RIGHT,
    3: Turn.ROTATE_180,
    4: Turn.FLIP_TOP_BOTTOM,
    5: Turn.TRANSPOSE,
    6: Turn.ROTATE_270,
    7: Turn.TRANSVERSE,
    8: Turn.ROTATE_90,
}
"""What each EXIF orientation asks for."""
MAX_PIXELS = 150_000_000
MOST_THREADS = 8
SMALL_FILE = 20_000

Place = str | Path
Encoded = Place | bytes | IO[bytes]
"""A file's path, its content, or the file open for reading bytes."""
Source = TypeVar("Source")
Outcome = TypeVar("Outcome")


class UnreadableImageError(InputError):
    """The file at `path` gives no pixels, for the `reason` in a sentence."""

    def __init__(self, path: Place, reason: str) -> None:
        super().__init__(path, reason)  # With these arguments it survives the way back from another process.
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"Cannot read the image {self.path}. {self.reason} Replace or remove it."


@dataclass(frozen=True)
class Picture:
    """A file's first frame, upright and at its own size, and how it was stored."""

    image: Image.Image
    is_converted: bool
    """`image` is more than a copy of the stored values: its colours, depth or transparency differ."""
    encoding: Encoding
    quality: int | None
    has_more_frames: bool
    turn: Turn | None

    def as_stored(self) -> Image.Image:
        """Return `image` as a decoder that ignores the EXIF orientation gives it."""
        if self.turn is None:
            return self.image
        back = {Turn.ROTATE_90: Turn.ROTATE_270, Turn.ROTATE_270: Turn.ROTATE_90}
        return self.image.transpose(back.get(self.turn, self.turn))


def reason_for(error: Exception) -> str:
    """Return why a file could not be read, as a sentence."""
    if isinstance(error, Image.DecompressionBombError):
        return f"It has more than {MAX_PIXELS:,} pixels."
    if isinstance(error, UnidentifiedImageError):
        return "It is damaged, or is not a raster image in a format that advsieve reads."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    line = first_line(error)
    return line[0].upper() + line[1:]


@contextmanager
def blamed_on(source: object) -> Iterator[None]:
    """Turn whatever fails in the block into an `UnreadableImageError`."""
    try:
        yield
    except Exception as error:  # Pillow's readers report damage with many unrelated types.
        name = source if isinstance(source, Place) else "that was passed"
        raise UnreadableImageError(name, reason_for(error)) from error


def open_bytes(source: Encoded) -> IO[bytes]:
    """Return `source` as a file of our own, which can be closed. A stream is read from where it stands."""
    if not isinstance(source, Place):
        return io.BytesIO(source if isinstance(source, bytes | bytearray | memoryview) else source.read())
    if not stat.S_ISREG(os.stat(source).st_mode):  # noqa: PTH116
        raise ValueError("It is not a regular file")  # Opening a pipe would wait for ever.
    return open(source, "rb")  # noqa: PTH123


def check_pixels(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError


@contextmanager
def opened(source: Encoded) -> Iterator[tuple[Image.Image, IO[bytes]]]:
    """Read the header alone. Whatever fails, here or in the block, becomes an `UnreadableImageError`."""
    with blamed_on(source), open_bytes(source) as file, Image.open(file, formats=FORMATS) as image:
        check_pixels(image)
        yield image, file


def holds_only(image: Image.Image, wanted: str) -> bool:
    """Say whether opaque RGBA, say, is just another container for `wanted` pixels."""
    if image.mode != wanted and image.mode not in CONTAINERS[wanted]:
        return False
    if image.has_transparency_data and any(image.convert("RGBA").getchannel("A").histogram()[:255]):
        return False
    return (
        wanted in ("RGB", image.mode) or len({each.tobytes() for each in image.convert("RGB").split()}) == 1
    )


def has_more_frames(image: Image.Image, file: IO[bytes]) -> bool:
    """Say whether the file holds another image that a decoder may show in place of the first."""
    if isinstance(
        image, PpmImageFile
    ):  # Such images can simply follow each other, and Pillow stops after one.
        file.seek(image.tile[0].offset + image.width * image.height * len(image.getbands()))
        return re.search(rb"P[1-7]\s+\d+\s+\d+\s", file.read()) is not None
    if image.format != "MPO":
        icons = image.ico.entry if isinstance(image, IcoImageFile) else image.info.get("sizes", ())
        return getattr(image, "is_animated", False) or len(icons) > 1
    # Phones add a smaller preview or gain map to a JPEG, which is never shown as the photo.
    first, *others = (frame.width * frame.height for frame in ImageSequence.Iterator(image))
    image.seek(0)
    return any(pixels >= first for pixels in others)


def upright(
    image: Image.Image, file: IO[bytes] | None, mode: str, bits: int
) -> tuple[Image.Image, Turn | None]:
    """Return 8-bit pixels in `mode`, and the turn that set them upright."""
    deep = is_deep(image)  # Loading forgets this, and the orientation of a TIFF.
    turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    pixels = (to_8_bits(image, file, bits) if deep else image).convert(mode)
    if turn is not None and image.format != "TIFF":  # The decoders of TIFF have turned it already.
        pixels = pixels.transpose(turn)
    return pixels, turn


def decode(source: Encoded, channels: int, bits: int = 16) -> Picture:
    """Decode a file to 1 or 3 `channels`. `bits` says how many of a 16-bit value are in use.

    Alpha is dropped, not blended, as by the `convert("RGB")` that feeds most classifiers.
    """
    with opened(source) as (image, file):
        more_frames = has_more_frames(image, file)
        mode, deep = "L" if channels == 1 else "RGB", is_deep(image)
        encoding, quality = encoding_of(image, file)
        pixels, turn = upright(image, file, mode, bits)
        return Picture(pixels, deep or not holds_only(image, mode), encoding, quality, more_frames, turn)


def pixels_of(source: Encoded | Image.Image, channels: int, bits: int = 16) -> Image.Image:
    """Return the pixels that `decode` gives, also for an image that Pillow has opened or made."""
    if not isinstance(source, Image.Image):
        return decode(source, channels, bits).image
    with blamed_on(source):
        check_pixels(source)
        return upright(source, None, "L" if channels == 1 else "RGB", bits)[0]


def is_large(source: object) -> bool:
    if isinstance(source, bytes | torch.Tensor):
        return (len(source) if isinstance(source, bytes) else source.nbytes) > SMALL_FILE
    with suppress(OSError):
        return isinstance(source, Place) and Path(source).stat().st_size > SMALL_FILE
    return False


def read_all(read: Callable[[Source], Outcome], sources: Sequence[Source]) -> list[Outcome]:
    """Return `read` of each file. Small files take no threads, which would only queue for the interpreter."""
    threads = min(MOST_THREADS, torch.get_num_threads()) if any(map(is_large, sources[::16])) else 1
    # Pillow warns of odd metadata. The filter is global, so it is set here and not in each thread.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(read, sources) if threads > 1 else map(read, sources))

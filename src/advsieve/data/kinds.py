"""The kinds of file that a detector is measured on. Its rates on one kind say little about another."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from advsieve.data.decoding import Picture
from advsieve.data.encodings import Encoding
from advsieve.data.images import Preprocessing
from advsieve.errors import require

SizeClass = Literal["input", "resized", "larger", "smaller"]

SIZE_WORDS = {
    "input": "input size",
    "resized": "resized up to 2x",
    "larger": "shrunk over 2x",
    "smaller": "under input size",
}
ENCODING_WORDS = {"lossless": "lossless", "jpeg": "JPEG", "webp": "lossy WebP", "other": "other lossy"}


@dataclass(frozen=True)
class Kind:
    """A kind of file. The default is what every job measures: lossless, at the model's input size.

    Args:
        size: `input` if the model takes the pixels as they are, `resized` if its preprocessing shrinks them
            by up to 2, `larger` if by more, and `smaller` if the file has less than the input size.
        encoding: `lossless`, `jpeg`, `webp` (lossy), or `other` (lossy).
        quality: libjpeg's, from 1 to 100, for `jpeg` alone.
    """

    size: SizeClass = "input"
    encoding: Encoding = "lossless"
    quality: int | None = None

    def __post_init__(self) -> None:
        require(
            (self.quality is not None) == (self.encoding == "jpeg"),
            "A kind of file has a quality if it is JPEG, and not otherwise.",
        )

    def __str__(self) -> str:
        quality = f" {self.quality}" if self.quality else ""
        return f"{ENCODING_WORDS[self.encoding]}{quality}, {SIZE_WORDS[self.size]}"

    def judged_as(self, measured: Iterable["Kind"]) -> "Kind | None":
        """Return which of `measured` speaks for this kind: for JPEG, the best quality not above its own."""
        alike = [kind for kind in measured if (kind.size, kind.encoding) == (self.size, self.encoding)]
        no_better = [kind for kind in alike if (kind.quality or 0) <= (self.quality or 0)]
        return max(no_better, key=lambda kind: kind.quality or 0, default=None)


PLAIN = Kind()


def size_class(size: tuple[int, int], preprocessing: Preprocessing) -> SizeClass:
    """Return the class of an image of `size`, which is its width and height, as in Pillow."""
    if preprocessing.leaves_alone(size):
        return "input"
    if any(own < wanted for own, wanted in zip(size, preprocessing.input_size, strict=True)):
        return "smaller"
    resized = preprocessing.resized(size)
    return "larger" if any(own > 2 * new for own, new in zip(size, resized, strict=True)) else "resized"


def kind_of(picture: Picture, preprocessing: Preprocessing) -> Kind:
    """Return the kind of a decoded file, for a model with this `preprocessing`."""
    return Kind(size_class(picture.image.size, preprocessing), picture.encoding, picture.quality)

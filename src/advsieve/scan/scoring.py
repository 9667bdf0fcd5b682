"""Decoding and scoring files a batch at a time, so that memory stays flat."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import torch
from torch import Tensor

from advsieve.bundle import CalibratedDetector
from advsieve.data.decoding import Picture, Place, UnreadableImageError, decode, read_all
from advsieve.data.images import Preprocessing, to_tensor
from advsieve.errors import InputError
from advsieve.scan.files import Unreadable

MARKS = {
    "resized": "brought to the model's input size, which weakens the traces of an attack",
    "lossy": "compressed with loss, as JPEG is, which changes the scores of clean and attacked images",
    "converted": "changed from CMYK or 16-bit grey, from colour to grey or the reverse, or stripped of alpha",
    "first-frame": "scored on the first of several frames alone",
}
"""How a file can differ from what a job measures: 8-bit images of the input size, stored without loss."""


@dataclass(frozen=True)
class Decoded:
    """All that is kept of a file until its batch is scored."""

    path: str
    pixels: Tensor
    marks: tuple[str, ...]


@dataclass(frozen=True)
class Scored:
    path: str
    score: float
    flagged: bool
    marks: tuple[str, ...]


Finding = Scored | Unreadable


def marks_of(picture: Picture, preprocessing: Preprocessing) -> tuple[str, ...]:
    applies = {
        "resized": picture.image.size != (preprocessing.size, preprocessing.size),
        "lossy": picture.is_lossy,
        "converted": picture.is_converted,
        "first-frame": picture.has_more_frames,
    }
    return tuple(mark for mark in MARKS if applies[mark])


def read(preprocessing: Preprocessing, path: Place) -> Decoded | Unreadable:
    try:
        picture = decode(path, preprocessing.channels)
    except UnreadableImageError as error:
        return Unreadable(str(path), error.reason)
    return Decoded(str(path), to_tensor(preprocessing.fit(picture.image)), marks_of(picture, preprocessing))


def score(detector: CalibratedDetector, files: Sequence[Decoded]) -> list[Finding]:
    try:
        scores = detector.score(torch.stack([file.pixels for file in files])).tolist() if files else []
    except InputError as error:  # An image that has no finite score must not take the others with it.
        if len(files) == 1:
            return [Unreadable(files[0].path, str(error))]
        return [finding for file in files for finding in score(detector, [file])]
    return [
        Scored(file.path, value, value > detector.threshold, file.marks)
        for file, value in zip(files, scores, strict=True)
    ]


def scan_batches(detector: CalibratedDetector, files: Iterable[str | Unreadable]) -> Iterator[list[Finding]]:
    """Yield a finding for each of `files`, in their order."""
    preprocessing, remaining = detector.description.preprocessing, iter(files)
    size = max(16, min(256, 32 * 224**2 // preprocessing.size**2))
    while batch := list(islice(remaining, size)):
        decoded = read_all(partial(read, preprocessing), [file for file in batch if isinstance(file, str)])
        scored = iter(score(detector, [file for file in decoded if isinstance(file, Decoded)]))
        findings = (next(scored) if isinstance(file, Decoded) else file for file in decoded)
        yield [next(findings) if isinstance(file, str) else file for file in batch]

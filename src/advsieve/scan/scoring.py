"""Decoding and scoring files a batch at a time, so that memory stays flat."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import torch

from advsieve.bundle import CalibratedDetector
from advsieve.data.decoding import UnreadableImageError, decode, read_all
from advsieve.data.images import Preprocessing
from advsieve.errors import InputError
from advsieve.scan.files import Unreadable
from advsieve.scan.readings import Reading, marks_of, readings_of
from advsieve.scan.verdicts import Finding, judge, scored_reading


@dataclass(frozen=True)
class Decoded:
    """All that is kept of a file until its batch is scored."""

    path: str
    readings: list[Reading]
    marks: tuple[str, ...]


def read(preprocessing: Preprocessing, file: str | bytes | Unreadable) -> Decoded | Unreadable:
    if isinstance(file, Unreadable):
        return file
    path = file if isinstance(file, str) else ""
    try:
        picture = decode(file, preprocessing.channels, preprocessing.bits)
    except UnreadableImageError as error:
        return Unreadable(path, error.reason)
    return Decoded(path, readings_of(picture, preprocessing), marks_of(picture, preprocessing))


def score(detector: CalibratedDetector, files: Sequence[Decoded]) -> list[Finding]:
    pixels = [reading.pixels for file in files for reading in file.readings]
    try:
        scores = iter(detector.score(torch.stack(pixels)).tolist() if files else [])
    except InputError as error:  # An image that has no finite score must not take the others with it.
        if len(files) == 1:
            return [Unreadable(files[0].path, str(error))]
        return [finding for file in files for finding in score(detector, [file])]
    scored = partial(scored_reading, detector.description)
    return [
        judge(file.path, [scored(reading, next(scores)) for reading in file.readings], file.marks)
        for file in files
    ]


def scan_batches(
    detector: CalibratedDetector, files: Iterable[str | bytes | Unreadable]
) -> Iterator[list[Finding]]:
    """Yield a finding for each of `files`, which are paths or contents, in their order."""
    preprocessing, remaining = detector.description.preprocessing, iter(files)
    size = max(16, min(256, 32 * 224**2 // math.prod(preprocessing.input_size)))
    while batch := list(islice(remaining, size)):
        decoded = read_all(partial(read, preprocessing), batch)
        scored = iter(score(detector, [file for file in decoded if isinstance(file, Decoded)]))
        yield [next(scored) if isinstance(file, Decoded) else file for file in decoded]

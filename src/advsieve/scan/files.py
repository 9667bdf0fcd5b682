"""From the paths that a user names to the files to scan, one at a time."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from advsieve.data.content import may_be_image
from advsieve.data.decoding import reason_for
from advsieve.data.listing import walk


@dataclass(frozen=True)
class Unreadable:
    """A file or folder that was not checked, and why."""

    path: str
    reason: str


@dataclass
class Files:
    """Every file that is named, and every one in a named folder that is or may be an image.

    Args:
        paths: files and folders.
        output: a folder that the scan itself fills, and so does not read.
        skipped: how many system and text files the last iteration passed over.
    """

    paths: Sequence[str]
    output: Path | None = None
    skipped: int = 0

    def __iter__(self) -> Iterator[str | Unreadable]:
        self.skipped = 0
        for path in self.paths:
            if os.path.isdir(path):  # noqa: PTH112
                yield from self.inside(path)
            else:
                yield path

    def inside(self, folder: str) -> Iterator[str | Unreadable]:
        """Hidden files count too: a leading dot must not get an upload past."""
        errors: list[OSError] = []
        for path in walk(folder, errors.append, litter=()):
            if self.output and self.output.samefile(Path(path).parent):
                continue
            if may_be_image(path):
                yield path
            else:
                self.skipped += 1
        yield from (Unreadable(error.filename, reason_for(error)) for error in errors)

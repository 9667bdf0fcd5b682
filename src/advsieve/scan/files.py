"""From the paths that a user names to the files to scan, one at a time."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from advsieve.data.decoding import reason_for
from advsieve.data.listing import is_image_name, walk

# Other hidden files are scanned: a leading dot must not get an upload past.
LITTER = ("._", ".DS_Store", "__MACOSX")


@dataclass(frozen=True)
class Unreadable:
    path: str
    reason: str


@dataclass
class Files:
    """A file that is named is tried whatever its extension. In a folder, others than images are `skipped`."""

    paths: Sequence[str]
    skipped: int = 0

    def __iter__(self) -> Iterator[str | Unreadable]:
        self.skipped = 0
        for path in self.paths:
            if os.path.isdir(path):  # noqa: PTH112
                yield from self.inside(path)
            else:
                yield path

    def inside(self, folder: str) -> Iterator[str | Unreadable]:
        errors: list[OSError] = []
        for path in walk(folder, errors.append, LITTER):
            if is_image_name(path):
                yield path
            else:
                self.skipped += 1
        yield from (Unreadable(error.filename, reason_for(error)) for error in errors)

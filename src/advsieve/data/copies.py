"""Finding files with the same bytes, which would otherwise land on both sides of a split."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path


@cache
def digest(path: Path, changed: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def originals(paths: Sequence[Path]) -> list[Path]:
    """Return the first file with each content. Only files that share their length with another are read."""
    states = [path.stat() for path in paths]
    lengths = Counter(state.st_size for state in states)
    first: dict[int | bytes, Path] = {}
    for path, state in zip(paths, states, strict=True):
        is_alone = lengths[state.st_size] == 1
        first.setdefault(state.st_size if is_alone else digest(path, state.st_ctime_ns), path)
    return list(first.values())

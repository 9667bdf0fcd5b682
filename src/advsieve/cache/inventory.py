"""`advsieve cache`: what is stored, and removing it."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from advsieve.cache.entries import ENTRY_SUFFIX, MANIFEST, Draft, own_files
from advsieve.errors import require
from advsieve.workdir import Workdir

KINDS = {
    "data": "fingerprints and counts of your files",
    "targets": "targets' weights",
    "predictions": "targets' answers on clean images",
    "images": "the clean images of each part",
    "attacks": "what attacks such as UAP learn",
    "examples": "adversarial images",
    "controls": "harmlessly changed images",
    "detectors": "fitted detectors",
    "scores": "detectors' scores",
    "illustrations": "the report's gallery and entropies",
}


def entry_folders(workdir: Workdir, kind: str) -> list[Path]:
    return [path for path in (workdir.cache / kind).glob(f"*{ENTRY_SUFFIX}") if not path.is_symlink()]


def size_of(folders: Collection[Path]) -> int:
    size = 0
    for path in (path for folder in folders for path in own_files(folder)):
        with suppress(FileNotFoundError):  # A running job renames and removes files.
            size += path.stat().st_size
    return size


class Stock(NamedTuple):
    kind: str
    meaning: str
    finished: int
    unfinished: int
    size: int


def stocks(workdir: Workdir) -> list[Stock]:
    found = []
    for kind, meaning in KINDS.items():
        folders = entry_folders(workdir, kind)
        finished = sum(MANIFEST in Draft(folder).files() for folder in folders)
        found.append(Stock(kind, meaning, finished, len(folders) - finished, size_of(folders)))
    return found


def clear(workdir: Workdir, kinds: Collection[str]) -> tuple[int, int]:
    """Remove the entries of `kinds`, or of all, and return their number and size. Others' files stay."""
    unknown = ", ".join(kind for kind in kinds if kind not in KINDS)
    require(not unknown, f"The cache has no kind {unknown}. Choose from {', '.join(KINDS)}.")
    with workdir.lock("leases"):  # No job can start meanwhile.
        require(
            not any(workdir.leases().values()),
            f"Jobs are running in {workdir.path} and need the cache. Clear it once they have ended.",
        )
        folders = [folder for kind in set(kinds or KINDS) for folder in entry_folders(workdir, kind)]
        size = size_of(folders)
        for folder in folders:
            for path in own_files(folder):
                path.unlink()
            (workdir.locks / f"{folder.stem}.lock").unlink(missing_ok=True)
            with suppress(OSError):
                folder.rmdir()
    return len(folders), size

"""The files of one cached stage. Each carries its checksum in its name, so damage is never trusted."""

import hashlib
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from advsieve.errors import JobError
from advsieve.workdir import write_atomically

FORMAT = 1
MANIFEST = "manifest.json"
DIGITS = 32
ENTRY_SUFFIX = ".stage"
OWN_FILE = re.compile(rf"[0-9a-f]{{{DIGITS}}}[-.].+")


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGITS]


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]


def signature(path: Path) -> tuple[int, ...]:
    """Return what any change to a file alters. Programs can set its modification time, but not `ctime`."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


@lru_cache(maxsize=16384)
def known_checksum(path: Path, state: tuple[int, ...]) -> str:
    """Read a file only once for each `signature` of it."""
    return file_checksum(path)


def is_intact(path: Path) -> bool:
    try:
        return path.name.startswith(f"{known_checksum(path, signature(path))}-")
    except FileNotFoundError:
        return False


def checked_file(path: Path) -> Path:
    """Return `path` for reading. Here shows the damage that leaves a file's `signature` as it was."""
    if not is_intact(path):
        path.unlink(missing_ok=True)
        raise JobError(f"The cached file {path} is damaged. Run the same command, which computes it again.")
    return path


def is_as_sealed(path: Path, sealed: Sequence[int]) -> bool:
    """Read only a file that has been touched since: a job needs few of the images that it finds."""
    return path.exists() and (signature(path) == tuple(sealed) or is_intact(path))


def own_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if OWN_FILE.fullmatch(path.name))


@dataclass(frozen=True)
class Entry:
    """A finished stage. `seconds` is what computing it took, or None if that was done in several goes."""

    folder: Path
    checksums: dict[str, str]
    seconds: float | None

    def unchecked_path(self, name: str) -> Path:
        return self.folder / f"{self.checksums[name]}-{name}"

    def path(self, name: str) -> Path:
        return checked_file(self.unchecked_path(name))

    def check(self) -> None:
        for name in self.checksums:
            checked_file(self.unchecked_path(name))

    def read_json(self, name: str) -> Any:
        return json.loads(self.path(name).read_bytes())

    def identity(self) -> dict[str, str]:
        # By content: what was computed from an entry stays valid only if recomputing it gives the same bytes.
        return self.checksums


@dataclass(frozen=True)
class Draft:
    """The folder of a stage that may be unfinished. Only the holder of its lock, and its ranks, write."""

    folder: Path

    def write(self, name: str, content: bytes) -> Path:
        path = self.folder / f"{checksum(content)}-{name}"
        write_atomically(path, content)
        return path

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value).encode())

    def files(self) -> dict[str, Path]:
        """Return what has been written whole, by name."""
        return {path.name[DIGITS + 1 :]: path for path in own_files(self.folder) if path.name[DIGITS] == "-"}

    def finished(self) -> Entry | None:
        """Return the entry if it was sealed and every file is as it was then."""
        manifest = self.files().get(MANIFEST)
        if manifest is None or not is_intact(manifest):
            return None
        content = json.loads(manifest.read_bytes())
        entry = Entry(self.folder, content["checksums"], content["seconds"])
        sealed = content.get("signatures", {})
        is_whole = all(
            is_as_sealed(entry.unchecked_path(name), sealed.get(name, ())) for name in entry.checksums
        )
        return entry if is_whole else None

    def reopen(self) -> bool:
        """Remove all that cannot be built on, and return whether anything is left."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for path in own_files(self.folder):
            if path.name.endswith(MANIFEST) or not is_intact(path):
                path.unlink(missing_ok=True)
        return bool(self.files())

    def seal(self, outputs: Collection[str], seconds: float | None) -> Entry:
        """Keep `outputs` alone, and mark them finished."""
        files = self.files()
        entry = Entry(self.folder, {name: files[name].name[:DIGITS] for name in outputs}, seconds)
        for path in set(own_files(self.folder)) - {files[name] for name in outputs}:
            path.unlink(missing_ok=True)
        signatures = {name: signature(files[name]) for name in outputs}
        self.write_json(
            MANIFEST,
            {"format": FORMAT, "checksums": entry.checksums, "seconds": seconds, "signatures": signatures},
        )
        return entry

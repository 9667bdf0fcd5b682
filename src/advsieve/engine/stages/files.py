"""The user's files, known by their content rather than by their place."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from advsieve.cache.entries import Draft, checksum, file_checksum, signature
from advsieve.cache.stage import UNKEYED, Stage
from advsieve.cache.store import Cache
from advsieve.errors import InputError
from advsieve.rank import Rank


def state_of(paths: Sequence[Path]) -> str:
    return checksum(json.dumps([(str(path), signature(path)) for path in paths]).encode())


def content_of(paths: Sequence[Path], rank: Rank) -> str:
    checksums: list[str] = []
    with ThreadPoolExecutor() as pool, rank.progress("Fingerprinting", len(paths), "file") as bar:
        for start in range(0, len(paths), 256):
            checksums += pool.map(file_checksum, paths[start : start + 256])
            bar.update(len(checksums) - bar.n)
    return checksum("".join(checksums).encode())


@dataclass(frozen=True)
class Fingerprint(Stage):
    """Reads files through once. While their `state` stays the same, they need not be read again."""

    paths: Sequence[Path] = field(metadata=UNKEYED)
    state: str

    kind = "data"

    def outputs(self) -> list[str]:
        return ["fingerprint.json"]

    def run(self, draft: Draft, rank: Rank) -> None:
        draft.write_json("fingerprint.json", content_of(self.paths, rank))

    def confirm(self, content: str | None = None) -> None:
        """A new owner or a backup's hard link changes the state too, so known `content` has the last word."""
        try:
            same = state_of(self.paths) == self.state or (
                content and content_of(self.paths, Rank()) == content
            )
        except FileNotFoundError:
            same = False
        if not same:
            raise InputError(
                f"{os.path.commonpath(self.paths)} changed while it was being read. Run the command again."
            )


@dataclass(frozen=True)
class UserFiles:
    seen: Fingerprint = field(metadata=UNKEYED)
    content: str

    @property
    def paths(self) -> Sequence[Path]:
        return self.seen.paths

    def confirm(self) -> None:
        self.seen.confirm(self.content)


def fingerprint(cache: Cache, paths: Sequence[Path]) -> UserFiles:
    stage = Fingerprint(paths, state_of(paths))
    return UserFiles(stage, cache.ensure(stage).read_json("fingerprint.json"))

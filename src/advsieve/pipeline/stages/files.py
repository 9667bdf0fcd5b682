"""The user's files, known by their content rather than by their place."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from advsieve.errors import require
from advsieve.pipeline.cache import Cache
from advsieve.pipeline.entries import Draft, checksum, file_checksum, signature
from advsieve.pipeline.stage import UNKEYED, Stage
from advsieve.rank import Rank


def state_of(paths: Sequence[Path]) -> str:
    return checksum(json.dumps([(str(path), signature(path)) for path in paths]).encode())


@dataclass(frozen=True)
class Fingerprint(Stage):
    """Reads files through once. While their `state` stays the same, they need not be read again."""

    paths: Sequence[Path] = field(metadata=UNKEYED)
    state: str

    kind = "data"

    def outputs(self) -> list[str]:
        return ["fingerprint.json"]

    def run(self, draft: Draft, rank: Rank) -> None:
        checksums: list[str] = []
        with ThreadPoolExecutor() as pool, rank.progress("Fingerprinting", len(self.paths), "file") as bar:
            for start in range(0, len(self.paths), 256):
                checksums += pool.map(file_checksum, self.paths[start : start + 256])
                bar.update(len(checksums) - bar.n)
        draft.write_json("fingerprint.json", checksum("".join(checksums).encode()))

    def confirm(self) -> None:
        require(
            all(path.exists() for path in self.paths) and state_of(self.paths) == self.state,
            f"{os.path.commonpath(self.paths)} changed while it was being read. Run the command again.",
        )


@dataclass(frozen=True)
class UserFiles:
    seen: Fingerprint = field(metadata=UNKEYED)
    content: str

    @property
    def paths(self) -> Sequence[Path]:
        return self.seen.paths

    def confirm(self) -> None:
        self.seen.confirm()


def fingerprint(cache: Cache, paths: Sequence[Path]) -> UserFiles:
    stage = Fingerprint(paths, state_of(paths))
    return UserFiles(stage, cache.ensure(stage).read_json("fingerprint.json"))

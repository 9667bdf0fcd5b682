"""What a sweep and its jobs tell each other through files, since they may run on different machines."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from advsieve.workdir import write_atomically

SWEEP, FAILURE, RESULT = "sweep.json", "failure.json", "result.json"


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=1, allow_nan=False).encode())


@dataclass(frozen=True)
class SweepState:
    """`jobs` holds, for each job, the settings that differ. `threads` is None on other machines."""

    run_id: str
    jobs: list[dict[str, str]]
    overrides: list[list[str]]
    threads: int | None
    at_once: int
    workers_parent: int | None

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / SWEEP, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / SWEEP).read_bytes()))

    def name(self, number: int) -> str:
        return " ".join(f"{key}={value}" for key, value in self.jobs[number].items() if value)

    def outcomes(self, folder: Path) -> dict[int, dict[str, Any]]:
        """Return the results and failures of this sweep's jobs. A reused folder may hold those of others."""
        outcomes = {}
        for path in [*folder.rglob(RESULT), *folder.rglob(FAILURE)]:
            with suppress(ValueError, KeyError, TypeError):
                record = json.loads(path.read_bytes())
                if record["job"]["sweep"] == self.run_id:
                    outcomes[record["job"]["number"]] = record
        return outcomes

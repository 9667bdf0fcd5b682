"""What a sweep and its jobs tell each other through files, since they may run on different machines."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from advsieve.results import Result
from advsieve.results.record import RESULT
from advsieve.results.settings import CHOICES
from advsieve.workdir import write_atomically

SWEEP, FAILURE = "sweep.json", "failure.json"


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=1, allow_nan=False).encode())


@dataclass(frozen=True)
class Failure:
    """Why a job has no result. It was `not_run` if it lacked data or weights."""

    error: str
    not_run: bool = False


NO_RESULT = Failure("It has left no result.")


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

    def run_name(self, number: int) -> str:
        """Return a name whose first letters tell jobs apart, as the dashboard shows only some twenty."""
        endings = Counter(key.rpartition(".")[2] for key in self.jobs[number])
        words = []
        for key, value in self.jobs[number].items():
            short = ending if endings[ending := key.rpartition(".")[2]] == 1 else key
            if value:
                words.append(value if key in (*CHOICES, "pixels") else f"{short}={value}")
        return " ".join(words) or "job"

    def outcomes(self, folder: Path) -> list[Result | Failure]:
        """Return how each of this sweep's jobs ended. A reused folder may also hold the jobs of others."""
        outcomes: list[Result | Failure] = [NO_RESULT] * len(self.jobs)
        for path in [*folder.rglob(RESULT), *folder.rglob(FAILURE)]:
            with suppress(ValueError, KeyError, TypeError):
                content = json.loads(path.read_bytes())
                if (job := content.pop("job"))["sweep"] == self.run_id:
                    outcomes[job["number"]] = (
                        Failure(**content) if path.name == FAILURE else Result(**content, folder=path.parent)
                    )
        return outcomes

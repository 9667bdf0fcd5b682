"""Running advsieve as a user does: as a command, watched from outside."""

import json
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ADVSIEVE = [sys.executable, "-m", "advsieve"]


@dataclass
class Finished:
    seconds: float
    job_ends: list[float]
    results: list[dict]

    def computed(self):
        return sum((Counter(result["job"]["computed"]) for result in self.results), Counter())


def cifar10_job(options):
    return ["dataset=cifar10", f"data_root={options.data_root}", f"model.checkpoint={options.checkpoint}"]


def command(*words):
    """Return the seconds that a command other than `run` takes. A scan's verdicts are no failure."""
    start = time.perf_counter()
    finished = subprocess.run([*ADVSIEVE, *words], capture_output=True, text=True)
    if finished.returncode in (1, 2):
        sys.exit(finished.stderr)
    return time.perf_counter() - start


def latest_results(workdir):
    paths = max(Path(workdir, "outputs").iterdir()).rglob("result.json")
    return sorted(
        (json.loads(path.read_text()) for path in paths), key=lambda result: result["job"]["number"]
    )


def run(workdir, *overrides, prefix=()):
    """Run a command to its end, and note when it reports each job of a sweep."""
    start = time.perf_counter()
    command = [*prefix, *ADVSIEVE, "run", *overrides, f"workdir={workdir}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        job_ends = [time.perf_counter() - start for line in process.stdout if line.startswith("[")]
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Finished(time.perf_counter() - start, job_ends, latest_results(workdir))

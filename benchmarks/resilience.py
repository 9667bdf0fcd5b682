"""Twenty kills at random moments, and eight parallel jobs on a cold store, against an undisturbed sweep."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from advsieve.tracking.store import Store
from advsieve.workdir import Workdir
from benchmarks.commands import ADVSIEVE, run
from benchmarks.common import print_table

SWEEP = ["-m", "attack=pgd,deepfool", "detector=ebd,lhe_resnet", "fpr=0.025,0.05", "samples.fit=500"]
KILLS = 20


def kill_repeatedly(workdir, longest):
    """Each command is stopped once it has begun its sweep, so that no kill is spent on imports alone."""
    draws, interrupted = random.Random(0), 0
    while interrupted < KILLS:
        command = [*ADVSIEVE, "run", *SWEEP, f"workdir={workdir}"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        ) as process:
            process.stdout.readline()
            time.sleep(draws.uniform(0, longest))
            os.killpg(
                process.pid, draws.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            )
            process.communicate()
        if process.returncode:
            interrupted += 1
        else:  # It ended before the kill, so the next one needs new work to interrupt.
            subprocess.run([*ADVSIEVE, "cache", "clear", "detectors", f"workdir={workdir}"], check=True)


def outcome(workdir):
    """Return every per-image score of the last sweep, and how many runs MLflow has in each state."""
    scores = [path.read_bytes() for path in sorted(max((workdir / "outputs").iterdir()).glob("*/scores.csv"))]
    client = Store(Workdir(workdir)).client
    runs = client.search_runs([study.experiment_id for study in client.search_experiments()])
    return scores, Counter(each.info.status for each in runs)


def main(folder):
    calm = run(folder / "calm", *SWEEP)
    kill_repeatedly(folder / "killed", calm.seconds / 9)
    run(folder / "killed", *SWEEP)
    parallel = run(folder / "parallel", *SWEEP, "hydra/launcher=joblib", "hydra.launcher.n_jobs=8")
    expected, rows, sound = outcome(folder / "calm")[0], [], parallel.computed() == calm.computed()
    for name, title in (("killed", f"{KILLS} kills"), ("parallel", "8 jobs at once")):
        scores, states = outcome(folder / name)
        same = sum(found == wanted for found, wanted in zip(scores, expected, strict=True))
        sound &= same == len(expected) and not states["RUNNING"] and not states["FAILED"]
        rows.append([title, f"{same} of {len(expected)}", ", ".join(f"{n} {s}" for s, n in states.items())])
    print_table("Against an undisturbed sweep", ["", "jobs with identical scores", "MLflow runs"], rows)
    print(f"\nStages computed: {calm.computed().total()} in turn, {parallel.computed().total()} in parallel.")
    return 0 if sound else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))

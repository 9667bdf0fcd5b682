"""The commands that do the least, from start to exit, beside the imports that they cannot do without."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from advsieve.data.images import to_pillow
from benchmarks.commands import cifar10_job, command, run
from benchmarks.common import argument_parser, cifar10_test, print_table, timed

REPEATS = 3


def bare(program):
    """Time `program` with no garbage collection and no orderly end: the least that it can take."""
    words = [sys.executable, "-c", f"import gc, os; gc.disable(); {program}; os._exit(0)"]
    return timed(lambda: subprocess.run(words, check=True))[0]


def measure(options, folder):
    work, bundle, file = folder / "work", folder / "bundle", folder / "image.png"
    to_pillow(cifar10_test(options.data_root)[0][0]).save(file)
    job = [*cifar10_job(options), "attack=fgsm"]
    run(work, *job, "samples.per_kind=20", f"export={bundle}")
    cases = {
        "`scan` of one file with EBD": lambda: command("scan", bundle, file),
        "a cached `run` of EBD on CIFAR-10": lambda: run(work, *job).seconds,
        "importing torch": lambda: bare("import torch"),
        "importing torch and MLflow's store": lambda: bare(
            "import torch, mlflow.store.tracking.sqlalchemy_store"
        ),
    }
    return [
        [name, f"{statistics.median(case() for _ in range(REPEATS)):.2f}"] for name, case in cases.items()
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        rows = measure(argument_parser(__doc__).parse_args(), Path(temporary))
    print_table(f"The median of {REPEATS}", ["", "seconds"], rows)

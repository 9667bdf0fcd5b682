"""Training on the CPU: one command beside two on the same cores, and fitting sieve on CIFAR-10."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.commands import cifar10_job, run
from benchmarks.common import argument_parser, print_table

UNSEEN = 300


def sharing(options, folder):
    with np.load(options.data_root / "cifar10" / "test.npz") as arrays:
        for split, rows in (("test", slice(UNSEEN)), ("train", slice(UNSEEN, UNSEEN + options.images))):
            np.savez(folder / f"{split}.npz", x=arrays["x"][rows], y=arrays["y"][rows])
    job = ["-q", "dataset=cifar10", f"dataset.path={folder}", "model.training.epochs=2", "attack=fgsm"]

    def seconds(name, prefix=()):
        """Return those of the whole command, and those of its training."""
        whole = run(folder / name, *job, prefix=prefix).seconds
        (weights,) = (folder / name).glob("cache/targets/*/*weights.safetensors")
        (manifest,) = weights.parent.glob("*manifest.json")
        return np.array([whole, json.loads(manifest.read_text())["seconds"]])

    times = {"alone": seconds("alone")}
    with ThreadPoolExecutor(2) as pool:
        times["two at once, the slower"] = np.max(list(pool.map(seconds, ("first", "second"))), 0)
    times["alone, with OpenMP's usual spinning"] = seconds("usual", ["env", "GOMP_SPINCOUNT=300000"])
    rows = [
        [name, *(f"{own:.1f} s, {own / alone:.2f}x" for own, alone in zip(each, times["alone"], strict=True))]
        for name, each in times.items()
    ]
    print_table(f"ResNet20 for 2 epochs on {options.images:,} images", ["", "command", "training"], rows)


def sieve(options, folder):
    job = ["detector=sieve", "attack=fgsm", "attack.eps=0.01", "controls=none"]
    sizes = ["samples.calibration=1000", "samples.evaluation=500", "skip_evaluation=2000"]
    (result,) = run(folder, *cifar10_job(options), *job, *sizes).results
    rates = (f"{result[name]:.1%}" for name in ("detection_rate", "false_positive_rate"))
    row = [f"{result['timings']['fit_seconds']:.0f}", *rates]
    print_table("Sieve on CIFAR-10", ["seconds to fit", "FGSM 0.01 detected", "false positives"], [row])


if __name__ == "__main__":
    tables = {table.__name__: table for table in (sharing, sieve)}
    parser = argument_parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--images", type=int, default=4096, help="that the two commands train on")
    options = parser.parse_args()
    for name in options.tables:
        with tempfile.TemporaryDirectory() as temporary:
            tables[name](options, Path(temporary))

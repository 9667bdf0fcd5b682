"""Each command from start to exit, and the same work through Python, on many small and on large files."""

import subprocess
import sys
import tempfile
from pathlib import Path

import mlflow.pyfunc
import torch
from PIL import Image

from advsieve import load_detector
from advsieve.data.images import to_pillow
from advsieve.data.listing import image_files
from advsieve.tracking.store import Store
from advsieve.workdir import Workdir
from benchmarks.commands import ADVSIEVE, run
from benchmarks.common import argument_parser, cifar10_test, print_table, timed

# Scoring takes as long whatever sieve has learnt, so its training is cut short.
QUICK_SIEVE = ["detector=sieve", "detector.examples=100", "samples.fit=50", "samples.evaluation=20"]


def small_files(options):
    for image, label in zip(*cifar10_test(options.data_root), strict=True):
        yield to_pillow(image), f"{label}", "png"


def large_files(options):
    for number, path in enumerate(image_files(options.imagenet)[::2]):
        yield Image.open(path).convert("RGB").resize((4000, 3000)), f"{number // 125}", "jpg"


def command(*words):
    seconds, finished = timed(lambda: subprocess.run([*ADVSIEVE, *words], capture_output=True, text=True))
    if finished.returncode in (1, 2):
        sys.exit(finished.stderr)
    return seconds


def measure(files, folder):
    data, work, bundle = folder / "data", folder / "work", folder / "bundle"
    for number, (image, label, suffix) in enumerate(files):
        (data / label).mkdir(parents=True, exist_ok=True)
        image.save(data / label / f"{number}.{suffix}")
    paths = image_files(data)
    job = ["dataset=folder", f"dataset.path={data}", "model.training.epochs=3", "attack=fgsm"]
    seconds = {f"`run`, EBD, {state}": run(work, *job).seconds for state in ("cold", "cached")}
    exported = run(work, *job, *QUICK_SIEVE, f"export={bundle}").results[0]["job"]["mlflow_model"]
    seconds["`scan`, one file"] = command("scan", bundle, paths[0])
    seconds["`scan`, all files"] = command("scan", bundle, data)
    seconds["`recalibrate`, all files"] = command("recalibrate", bundle, data, "--export", folder / "other")
    seconds["`load_detector`"], detector = timed(lambda: load_detector(bundle))
    read = detector.description.preprocessing.read
    seconds["`read`, each file in turn"], images = timed(lambda: torch.stack(list(map(read, paths))))
    seconds["`score`, all images"], _ = timed(lambda: detector.score(images))
    mlflow.set_tracking_uri(Store(Workdir(work)).uri)
    model = mlflow.pyfunc.load_model(exported)
    mlflow.set_tracking_uri(None)  # Later commands would inherit it.
    seconds["MLflow's `predict`, all images"], _ = timed(lambda: model.predict(images.numpy()))
    return seconds | {f"`{name}`": command(name, "--workdir", work) for name in ("report", "cache")}


if __name__ == "__main__":
    options, columns = argument_parser(__doc__).parse_args(), []
    for files in (small_files, large_files):
        with tempfile.TemporaryDirectory() as temporary:
            columns.append(measure(files(options), Path(temporary)))
    rows = [[name, *(f"{column[name]:.1f}" for column in columns)] for name in columns[0]]
    print_table("Seconds", ["", "10,000 PNGs of 32 x 32", "250 JPEGs of 4000 x 3000"], rows)

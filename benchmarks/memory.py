"""A job's peak memory on 5,000 and on 50,000 different photos of 224 x 224. It needs 15 GB of disk."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from advsieve.data.listing import image_files
from benchmarks.commands import ADVSIEVE, latest_results
from benchmarks.common import argument_parser, print_table

SIDE = 224


def brighter_half():
    """A model that costs next to nothing: it says whether the left or the right half is the brighter."""
    return nn.Sequential(nn.AvgPool2d((SIDE, SIDE // 2)), nn.Flatten(), nn.Linear(6, 2))


def write_crops(photos, count, folder):
    """Cut every photo at several places, so that no two files are copies."""
    for label in "01":
        (folder / label).mkdir(parents=True)
    for first, path in enumerate(photos):
        photo = Image.open(path).convert("RGB").resize((SIDE + 32, SIDE + 32))
        levels = np.asarray(photo).sum(2)
        for number in range(first, count, len(photos)):
            top, left = divmod(3 * (number // len(photos)), 32)
            halves = np.hsplit(levels[top : top + SIDE, left : left + SIDE], 2)
            label = np.argmax([half.sum() for half in halves])
            photo.crop((left, top, left + SIDE, top + SIDE)).save(folder / f"{label}" / f"{number}.jpg")


def measure(photos, count, folder):
    data, weights, work = folder / "data", folder / "weights.safetensors", folder / "work"
    write_crops(photos, count, data)
    save_file({"2.weight": torch.eye(2).repeat(1, 3), "2.bias": torch.zeros(2)}, weights)
    job = [
        *("dataset=folder", f"dataset.path={data}", f"dataset.size={SIDE}", "attack=fgsm", "controls=none"),
        *("model=cnn", "model._target_=benchmarks.memory.brighter_half", f"model.checkpoint={weights}"),
        *("shares.fit=0.02", "shares.calibration=0.18", "shares.evaluation=0.8", f"workdir={work}"),
        *(f"dataset.suggested.samples.{part}={count}" for part in ("calibration", "evaluation")),
    ]
    row = [f"{count:,}"]
    for _ in ("cold", "cached"):
        process = subprocess.Popen([*ADVSIEVE, "run", "-q", *job], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        row += [f"{usage.ru_utime + usage.ru_stime:.1f}", f"{usage.ru_maxrss / 1024:,.0f}"]
    return [*row, f"{latest_results(work)[0]['samples']['evaluation']:,}"]


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[5000, 50_000])
    options, rows = parser.parse_args(), []
    for count in options.counts:
        with tempfile.TemporaryDirectory() as temporary:
            rows.append(measure(image_files(options.imagenet)[:count], count, Path(temporary)))
    header = ["images", "cold, CPU seconds", "peak MB", "cached, CPU seconds", "peak MB", "evaluated"]
    print_table("FGSM and EBD at 224 x 224, with a linear model", header, rows)

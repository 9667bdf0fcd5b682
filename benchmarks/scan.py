"""`advsieve scan` beside decoding and scoring alone, its memory over many files, and its start."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

from advsieve import load_detector
from advsieve.bundle import CalibratedDetector, Description, Measurement
from advsieve.cli import main
from advsieve.data.images import Preprocessing, to_pillow
from advsieve.data.kinds import PLAIN
from advsieve.data.listing import image_files
from advsieve.spec import ObjectSpec
from benchmarks.commands import ADVSIEVE
from benchmarks.common import argument_parser, cifar10_test, print_table, timed

REPEATS = 3


def ebd_bundle(folder, preprocessing):
    """EBD scores fastest, so it leaves the scan's own overhead the least to hide behind."""
    detector = ObjectSpec("advsieve.detectors.EBD", {"bit_depth": 7})
    plain = Measurement.from_scores(PLAIN, np.ones(39), fpr=0.025)
    CalibratedDetector(detector.build(), Description(detector, None, preprocessing, 0.025, [plain])).save(
        folder
    )
    return folder


def linked(folder, paths, count):
    folder.mkdir()
    for number in range(count):
        os.link(paths[number % len(paths)], folder / f"{number}.png")
    return folder


def plain_loop(bundle, paths):
    detector = load_detector(bundle)
    preprocessing = detector.description.preprocessing
    size, resize = preprocessing.size, preprocessing.resize
    fit = transforms.Compose([transforms.Resize(resize), transforms.CenterCrop(size)])
    for start in range(0, len(paths), 128):
        images = (Image.open(path).convert("RGB") for path in paths[start : start + 128])
        arrays = [
            np.asarray(image if preprocessing.leaves_alone(image.size) else fit(image)) for image in images
        ]
        detector.score(torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2))


def quiet_scan(bundle, folder, *options):
    with (
        Path(os.devnull).open("w") as sink,
        contextlib.redirect_stdout(sink),
        contextlib.redirect_stderr(sink),
    ):
        assert main(["scan", str(bundle), str(folder), *options]) != 2


def seconds(function):
    """Return the least wall and CPU time of a few calls."""
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        times.append((timed(function)[0], time.process_time() - start))
    return np.min(times, 0)


def speed(cases):
    rows = []
    for name, bundle, folder in cases:
        paths = image_files(folder)
        plain = seconds(lambda b=bundle, p=paths: plain_loop(b, p))
        for options in ([], ["--json"], ["--csv"]):
            own = seconds(lambda b=bundle, f=folder, o=options: quiet_scan(b, f, *o))
            ratios = [f"{ratio:.2f}x" for ratio in own / plain]
            rates = [f"{len(paths) / each[0]:,.0f}" for each in (own, plain)]
            rows.append([name, "".join(options) or "table", *rates, *ratios])
    header = ["files", "form", "scan, files/s", "plain loop, files/s", "wall time", "CPU time"]
    print_table("Beside decoding and scoring alone", header, rows)


def peak_megabytes(*arguments):
    """Sample the process's own memory. The libraries' mapped files would add more noise than signal."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    peak = 0
    with subprocess.Popen([*ADVSIEVE, *map(str, arguments)], **quiet) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, int(status.split("RssAnon:")[1].split()[0]))
            time.sleep(0.02)
    return peak / 1024


def help_seconds():
    command = [*ADVSIEVE, "--help"]
    return statistics.median(timed(lambda: subprocess.check_output(command))[0] for _ in range(9))


def benchmark(options, scratch):
    paths = [scratch / f"{number}.png" for number in range(1000)]
    for path, image in zip(paths, cifar10_test(options.data_root)[0], strict=False):
        to_pillow(image).save(path)
    small = ebd_bundle(scratch / "small", Preprocessing(3, 32, 32))
    large = ebd_bundle(scratch / "large", Preprocessing(3, 224, 256))
    folders = {count: linked(scratch / f"{count}-files", paths, count) for count in (1000, 10_000, 100_000)}
    speed([("32 x 32 PNG", small, folders[10_000]), ("photos, resized to 224", large, options.imagenet)])
    rows = [
        [f"{count:,}", f"{peak_megabytes('scan', small, folder):.0f}"] for count, folder in folders.items()
    ]
    print_table("Memory, with all files in one folder", ["files", "peak, MB"], rows)
    print(f"\n`advsieve --help`: {help_seconds():.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        benchmark(argument_parser(__doc__).parse_args(), Path(temporary))

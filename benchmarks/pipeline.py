"""Whole commands: a cold sweep against a plain script, cached jobs, and growth with the number of images."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.commands import run
from benchmarks.common import argument_parser, print_table, timed

ATTACKS = "attack=fgsm,bim,mim,pgd,deepfool,cw"
# Runs the rest of its command line, and writes that command's peak memory in kB to the file named first.
PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[2:], check=True);"
    "open(sys.argv[1], 'w').write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))"
)


def cifar10(options):
    return ["dataset=cifar10", f"data_root={options.data_root}", f"model.checkpoint={options.checkpoint}"]


def cold(options, folder):
    own_configs = ["--config-dir", str(Path(__file__).parent / "conf")]
    job = [
        *own_configs,
        "-m",
        *cifar10(options),
        ATTACKS,
        "pixels=float",
        f"samples.evaluation={options.images}",
    ]
    ebd, lhe = run(folder, *job, "bit_depth=5,6,7"), run(folder, *job, "detector=lhe_features")
    (folder / "indices.json").write_text(json.dumps(ebd.results[0]["evaluation_indices"]))
    script = [sys.executable, "-m", "benchmarks.plain_script", options.data_root, options.checkpoint]
    seconds, output = timed(lambda: subprocess.check_output([*script, folder / "indices.json"]))
    peer, rows = json.loads(output), []
    for result in lhe.results:
        name, size = result["conditions"]["attack"], result["attack_sizes"]["median_l2"]
        rows.append(
            [
                name,
                f"{result['attack_success_rate']:.1%}",
                f"{size:.3f}",
                f"{peer[name][0]:.1%}",
                f"{peer[name][1]:.3f}",
            ]
        )
    ours = ebd.seconds + lhe.seconds
    title = (
        f"From cold, {options.images} images: {ours:.0f} s, the script {seconds:.0f} s, {seconds / ours:.1f}x"
    )
    print_table(title, ["attack", "success", "median L2", "script's success", "script's median L2"], rows)


def cached(options, folder):
    job = ["-m", *cifar10(options), ATTACKS]
    sweeps = {
        "6 attacks x 3 depths x 2 rates, cold": run(folder, *job, "bit_depth=5,6,7", "fpr=0.025,0.05"),
        "6 attacks x 4 new depths": run(folder, *job, "bit_depth=1,2,3,4"),
    }
    rows = []
    for name, sweep in sweeps.items():
        times, computed = np.diff(sweep.job_ends), sweep.computed()
        seconds = [f"{sweep.seconds:.1f}", f"{np.median(times):.2f}", f"{times.max():.2f}"]
        rows.append([name, len(sweep.results), computed["targets"], computed["examples"], *seconds])
    alone = run(folder, *cifar10(options))
    rows.append(
        [
            "one cached job as its own command",
            1,
            0,
            alone.computed()["examples"],
            f"{alone.seconds:.1f}",
            "",
            "",
        ]
    )
    header = ["sweep", "jobs", "targets made", "attacks run", "seconds", "median job", "slowest job"]
    print_table("EBD on CIFAR-10, 2,000 evaluation images", header, rows)


def growth(options, folder):
    photos, figures = sorted(options.imagenet.resolve().glob("*/*.*")), []
    job = [
        "dataset=imagenet",
        "model=timm",
        "attack=fgsm",
        "detector=lhe_resnet",
        "detector.backbone=test_resnet",
    ]
    for copies in (1, 10):
        data, peak = folder / f"data-{copies}", folder / "peak"
        for photo in photos:
            (data / photo.parent.name).mkdir(parents=True, exist_ok=True)
            for copy in range(copies):
                (data / photo.parent.name / f"{copy}-{photo.name}").symlink_to(photo)
        settings = [*job, "detector.training.epochs=1", f"dataset.path={data}"]
        finished = run(folder / f"work-{copies}", *settings, prefix=[sys.executable, "-c", PEAK_MEMORY, peak])
        figures.append([copies * len(photos), finished.seconds, int(peak.read_text()) / 1000])
    rows = [[f"{value:.0f}" for value in row] for row in figures]
    rows.append([f"{ratio:.2f}x" for ratio in np.divide(figures[1], figures[0])])
    print_table(
        "Every stage at 224 x 224: ResNet18, FGSM, a small LHE-ResNet", ["images", "seconds", "peak MB"], rows
    )


if __name__ == "__main__":
    tables = {table.__name__: table for table in (cold, cached, growth)}
    parser = argument_parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--images", type=int, default=1000, help="evaluation images of the cold sweep")
    options = parser.parse_args()
    for name in options.tables:
        with tempfile.TemporaryDirectory() as temporary:
            tables[name](options, Path(temporary))

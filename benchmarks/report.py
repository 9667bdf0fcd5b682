"""`advsieve report` on 1,000 runs: copies of real jobs, with all their parameters, metrics and files."""

import itertools
import json
import resource
import subprocess
import tempfile
from pathlib import Path

from advsieve.tracking.store import Store
from advsieve.workdir import Workdir
from benchmarks.commands import ADVSIEVE, run
from benchmarks.common import argument_parser, print_table, timed

SWEEP = ["-m", "attack=fgsm,bim,mim,pgd,deepfool", "bit_depth=3,4,5,6,7", "record_entropy=true", "study=real"]


def copy_runs(workdir, count):
    """Add copies until there are `count` jobs: four protocols a study, and two seeds of each job."""
    store = Store(Workdir.at(workdir))
    real = store.client.search_runs([store.experiment("real")], "metrics.auroc >= 0")
    variants = itertools.product(range(count), range(4), range(2), real)
    for study, split, seed, original in itertools.islice(variants, count - len(real)):
        folder = Path(store.client.download_artifacts(original.info.run_id, ""))
        files = {
            name: (folder / name).read_bytes() for name in ("scores.csv", "fpr_sweep.csv", "gallery.png")
        }
        record = json.loads((folder / "report.json").read_bytes()) | {"seed": seed}
        record["settings"]["split_seed"] = str(split)
        with store.run(f"copy-{study}", original.info.run_name) as copy:
            copy.log(
                original.data.params, {name: {0: value} for name, value in original.data.metrics.items()}
            )
            copy.attach(files | {"report.json": json.dumps(record).encode()})


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(workdir, *arguments):
    start, folder = cpu_seconds(), workdir / "report"
    command = [*ADVSIEVE, "report", "--workdir", workdir, "--output", folder, *arguments]
    seconds, _ = timed(lambda: subprocess.run(command, check=True))
    page = (folder / "report.html").read_text()
    return [
        f"{seconds:.1f}",
        f"{cpu_seconds() - start:.1f}",
        page.count("<figure>"),
        f"{len(page) / 1e6:.1f}",
    ]


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        data = ["dataset=cifar10", f"data_root={options.data_root}", f"model.checkpoint={options.checkpoint}"]
        run(temporary, *SWEEP, *data, "samples.evaluation=1000")
        copy_runs(temporary, options.runs)
        choices = {"all runs": [], "one study": ["--study", "real"], "every figure": ["--full"]}
        rows = [[name, *measure(Path(temporary), *arguments)] for name, arguments in choices.items()]
    print_table(
        f"A store of {options.runs:,} runs", ["report on", "seconds", "CPU seconds", "figures", "MB"], rows
    )

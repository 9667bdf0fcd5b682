"""Running the examinations on this machine or cluster, and saying what they found."""

import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import torch

from advsieve.arguments import validate
from advsieve.cache.entries import Draft
from advsieve.distributed.cluster import cluster
from advsieve.distributed.executor import Executor, open_executor
from advsieve.distributed.gpus import find_cards
from advsieve.distributed.machine import CoreShare, training_precision
from advsieve.distributed.settings import TrainerSettings
from advsieve.distributed.stopping import Abort
from advsieve.doctor.checks import Check
from advsieve.doctor.examination import HELD, AllTogether, EachAlone, Examination, Report, read_reports
from advsieve.doctor.machine import describe_machine
from advsieve.reporting.terminal import print_table, say
from advsieve.workdir import Workdir

SECONDS_TO_TRAIN = 90


def print_checks(title: str, reports: list[Report]) -> int:
    """Show each check at its worst rank, and return how many failed."""
    by_name: dict[str, dict[int, Check]] = defaultdict(dict)
    for index, report in enumerate(reports):
        for check in report.checks:
            by_name[check.name][index] = check
    rows = []
    for name, checks in by_name.items():
        worst = max(checks.values(), key=lambda check: (not check.passed, check.found))
        failed = ", ".join(str(index) for index, check in checks.items() if not check.passed)
        rows.append(
            [f"FAILED on rank {failed}" if failed else "ok", name, f"{worst.found:.2g}", f"{worst.limit:g}"]
        )
    print_table(title, ["", "check", "found", "limit"], rows, labels=2)
    errors = {error: index for index, report in enumerate(reports) for error in report.errors}
    for error, index in errors.items():
        say(f"FAILED on rank {index}: {error}")
    return len(errors) + sum(row[0] != "ok" for row in rows)


@contextmanager
def giving_up_after(seconds: float) -> Iterator[None]:
    """On a network that NCCL cannot use, training hangs where nothing can interrupt it."""

    def give_up() -> None:
        say(
            f"FAILED: the ranks did not finish a short training within {seconds:g} seconds. Run again with "
            "NCCL_DEBUG=INFO. NCCL_SOCKET_IFNAME chooses the network that it uses."
        )
        os._exit(1)

    timer = threading.Timer(seconds, give_up)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def examine(executor: Executor, examination: Examination) -> list[Report]:
    draft = Draft(executor.workdir.cache / type(examination).__name__)
    draft.reopen()
    executor(examination, draft)
    return read_reports(draft)


def coordinate(place: Path, trainer: TrainerSettings) -> int:
    """Return how many checks failed."""
    for title, line in describe_machine().items():
        say(f"{title + ':':11}{line}")
    for fault in (faults := find_cards().faults):
        say(f"FAILED: {fault}")
    place.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="doctor-", dir=place) as folder:
        workdir = Workdir.at(folder)
        with (
            open_executor(trainer, workdir, CoreShare(torch.get_num_threads())) as executor,
            workdir.lock(HELD),
        ):
            alone = examine(executor, EachAlone(workdir))
            for index, report in enumerate(alone):
                say(f"{f'Rank {index}:':11}{report.place}")
            failures = len(faults) + print_checks("Each rank alone", alone)
            with giving_up_after(SECONDS_TO_TRAIN):
                together = examine(executor, AllTogether(training_precision(trainer, executor.devices[0])))
    failures += print_checks("All ranks together", together)
    speeds: dict[str, float] = defaultdict(float)
    for report in (*alone, *together):
        for name, speed in report.speeds.items():
            speeds[name] += speed
    rows = [[name, f"{speed:,.0f}"] for name, speed in speeds.items()]
    print_table("ResNet20 at 32 x 32, over all ranks", ["work", "images a second"], rows, labels=1)
    return failures


def visit(place: Path, devices: int | Literal["all"]) -> int:
    """Examine `devices`, with a temporary folder in the work directory `place`. Returns the exit status."""
    trainer = validate(TrainerSettings, {"accelerator": "auto", "devices": devices, "precision": "auto"}, "")
    try:
        with cluster() as coordinates:
            if not coordinates:
                return 0
            failures = coordinate(place, trainer)
    except Abort as abort:
        raise abort.__cause__ or abort from None
    say(f"Checks that failed: {failures}." if failures else "All checks passed.")
    return int(failures > 0)

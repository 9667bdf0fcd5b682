"""Tables and messages. Users' text is never read as markup."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from advsieve.evaluation.rates import Chance
from advsieve.results import Result
from advsieve.results.text import LABELS, describe, interval, number
from advsieve.workdir import DEFAULT_WORKDIR, Workdir

CHANCE: dict[Chance | None, str] = {
    Chance.AT: "Detection is at chance.",
    Chance.UNKNOWN: "There are too few images to tell whether detection is above chance.",
}


def say(message: str) -> None:
    try:
        print(message, flush=True)
    except BrokenPipeError:  # A reader such as `head` has seen enough, which is no reason to lose jobs.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def warn(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def dashboard_hint(workdir: Workdir) -> str:
    program = (
        "advsieve" if shutil.which("advsieve") else os.path.relpath(Path(sys.executable).parent / "advsieve")
    )
    place = [] if workdir == Workdir.at(DEFAULT_WORKDIR) else ["--workdir", str(workdir.path)]
    return f"Dashboard: {shlex.join([program, 'ui', *place])}"


def line_width() -> int:
    return Console().width if sys.stdout.isatty() else 1000


def fits(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    columns = zip(header, *rows, strict=True)
    widths = [max(len(line) for cell in column for line in cell.split("\n")) for column in columns]
    return sum(widths) + 2 * len(widths) <= line_width()


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], labels: int) -> None:
    """The first `labels` columns are set to the left, and the numbers after them to the right."""
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, name in enumerate(header):
        table.add_column(Text(name), justify="left" if position < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console(width=line_width())
    with console.capture() as capture:
        console.print(table)
    say("\n".join(["", title, "", *map(str.rstrip, capture.get().splitlines()), ""]))


def fitted_on(conditions: Mapping[str, Any]) -> list[str]:
    """Say which attacks the detector has learnt from, if any."""
    given, own = conditions.get("fit_attack"), conditions.get("own_attacks")
    sources = [f"{given} against {conditions['fit_model']}"] if given else []
    sources += [f"its own attacks: {own}"] if own else []
    return [f"The detector was fitted on {source}." for source in sources]


def print_result(result: Result) -> None:
    conditions, rows = result.conditions, []
    for name, label in LABELS.items():
        if rate := result.rates.get(name):
            count = "" if rate.count is None else f"{rate.count} of {rate.total}"
            rows.append([label, number(name, rate.value), interval(name, rate.low, rate.high), count])
    header = [f"{conditions['report_on']} images", "", "95% interval", "count"]
    print_table(describe(conditions), header, rows, 1)
    say(
        f"Threshold {result.threshold:.5g}, for {conditions['fpr'] * 100:g}% false positives, "
        f"from {result.samples['calibration']} clean images."
    )
    for sentence in fitted_on(conditions):
        say(sentence)
    say("The attack " + ("knew" if conditions["attack_knew_detector"] else "did not know") + " the detector.")
    if result.wins:
        say("First to evade: " + ", ".join(f"{name} {count}" for name, count in result.wins.items()) + ".")
    if passed := [name for name, check in result.checks.items() if not check.failed]:
        say(f"Checks of the attack that passed: {', '.join(passed)}.")
    if result.chance in CHANCE:
        say(CHANCE[result.chance])
    for doubt in result.doubts:
        say(f"Doubt: {doubt}")

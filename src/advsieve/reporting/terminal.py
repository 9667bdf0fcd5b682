"""Tables and messages. Users' text is never read as markup."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from advsieve.results import Result
from advsieve.results.text import CHANCE, LABELS, describe, interval, knowledge, number
from advsieve.workdir import DEFAULT_WORKDIR, Workdir


def say(message: str) -> None:
    try:
        print(message, flush=True)
    except BrokenPipeError:  # A reader such as `head` has seen enough, which is no reason to lose jobs.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def warn(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def program() -> str:
    return (
        "advsieve" if shutil.which("advsieve") else os.path.relpath(Path(sys.executable).parent / "advsieve")
    )


def resume_command(arguments: str | None) -> str:
    """Return what repeats `advsieve run` with these quoted `arguments` from any folder, if they are known."""
    if arguments is None:
        return ""
    return f"cd {shlex.quote(str(Path.cwd()))} && {shlex.quote(program())} run {arguments}"


def dashboard_hint(workdir: Workdir) -> str:
    place = [] if workdir == Workdir.at(DEFAULT_WORKDIR) else ["--workdir", str(workdir.path)]
    return f"Dashboard: {shlex.join([program(), 'ui', *place])}"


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
    for sentence in knowledge(conditions):
        say(sentence)
    if result.wins:
        say("First to evade: " + ", ".join(f"{name} {count}" for name, count in result.wins.items()) + ".")
    if passed := [name for name, check in result.checks.items() if not check.failed]:
        say(f"Checks of the attack that passed: {', '.join(passed)}.")
    if result.chance in CHANCE:
        say(CHANCE[result.chance])
    for doubt in result.doubts:
        say(f"Doubt: {doubt}")

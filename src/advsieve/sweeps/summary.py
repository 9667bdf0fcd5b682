"""A sweep's results in one table, with seeds pooled as in the report."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from advsieve.reporting.figures import heat_map, png
from advsieve.reporting.report.leaderboard import TIMINGS, judged_leaderboard
from advsieve.reporting.report.table import Table
from advsieve.reporting.terminal import fits, print_table, say
from advsieve.results import Result, Results
from advsieve.results.boards import DETECTION, FALSE_POSITIVES, MAIN_RATES
from advsieve.results.pooling import Row, group_by, pool_seeds
from advsieve.results.settings import METHOD, setting_text
from advsieve.results.spreadsheet import csv_bytes
from advsieve.results.text import LABELS, MARKS, NOT_RUN, explain_marks, number, written
from advsieve.sweeps.state import Failure

SHOWN = {
    "clean_accuracy": "clean\naccuracy",
    "attack_success_rate": "attack\nsuccess",
    DETECTION: "detection\nrate",
    FALSE_POSITIVES: "false\npositives",
    "auroc": "AUROC",
    "noise_flag_rate": "flagged\nnoise",
    "jpeg_flag_rate": "flagged\nJPEG",
}
# The columns, and those of them with intervals, for narrower and narrower terminals.
LAYOUTS: list[tuple[Sequence[str], Sequence[str]]] = [
    (list(SHOWN), ["attack_success_rate", *MAIN_RATES, "auroc"]),
    (list(SHOWN), MAIN_RATES),
    (["attack_success_rate", *MAIN_RATES, "auroc", "noise_flag_rate"], MAIN_RATES),
    (["attack_success_rate", *MAIN_RATES, "auroc"], MAIN_RATES),
    (["attack_success_rate", *MAIN_RATES], [DETECTION]),
    (MAIN_RATES, [DETECTION]),
]
OF_THE_ATTACK = ("dataset", "model", "source_model", "attack", "attack_method", "eps", "pixels", "upload")
CONDITIONS = (*OF_THE_ATTACK, "detector", "fit_attack", "fit_model", "fpr", "report_on")
LARGEST_MAP = 60


@dataclass(frozen=True)
class Group:
    """The jobs that differ in their seed alone. `varied` holds the settings in which groups differ."""

    varied: dict[str, str]
    results: list[Result]
    failures: list[Failure]

    @cached_property
    def row(self) -> Row:
        return pool_seeds([each.record() for each in self.results]) if self.results else Row("", {}, {}, 0)

    @property
    def labels(self) -> dict[str, str]:
        """The varied settings, with the attack's method as it really ran."""
        if self.varied.get(METHOD) and METHOD in self.row.settings:
            return self.varied | {METHOD: self.row.settings[METHOD]}
        return self.varied

    @property
    def failed(self) -> int:
        return sum(not failure.not_run for failure in self.failures)

    def condition(self, name: str) -> Any:
        return self.results[0].conditions.get(name) if self.results else None

    def cell(self, name: str, with_interval: bool) -> str:
        if not self.results:
            return ("failed" if self.failed else NOT_RUN) if name == DETECTION else ""
        text = written(name, self.row[name]) if with_interval else number(name, self.row[name].value)
        return MARKS.get(self.row.chance, "") + text if name == DETECTION else text

    def seeds(self) -> str:
        """Return how many seeds gave a detection rate, of how many were asked for."""
        measured, asked = self.row[DETECTION].seeds, len(self.results) + len(self.failures)
        return str(asked) if measured == asked else f"{measured} of {asked}"


def group_seeds(jobs: Sequence[Mapping[str, str]], outcomes: Sequence[Result | Failure]) -> list[Group]:
    """`jobs` holds each job's varied settings, in the order of `outcomes`."""
    keys = [tuple(item for item in job.items() if item[0] != "seed") for job in jobs]
    return [
        Group(
            dict(key),
            [outcome for _, outcome in same if isinstance(outcome, Result)],
            [outcome for _, outcome in same if isinstance(outcome, Failure)],
        )
        for key, same in group_by(zip(keys, outcomes, strict=True), lambda job: job[0]).items()
    ]


def shared_conditions(groups: Sequence[Group]) -> str:
    """Return the conditions that all jobs share, less those that go without saying."""
    found = {name: {group.condition(name) for group in groups if group.results} for name in CONDITIONS}
    same = {
        name: each.pop() for name, each in found.items() if len(each) == 1 and name not in groups[0].varied
    }
    usual = {"source_model": same.get("model"), "fit_model": same.get("model"), "report_on": "evaluation"}
    shown = {name: value for name, value in same.items() if value not in (None, usual.get(name))}
    return " ".join(f"{name}={setting_text(value)}" for name, value in shown.items())


def all_results(groups: Sequence[Group]) -> Results:
    return Results(result for group in groups for result in group.results)


def rankings(groups: Sequence[Group]) -> list[Table]:
    """Return the report's leaderboard for each protocol under which there is more than one job to rank."""
    tables = [judged_leaderboard(board) for board in all_results(groups).boards() if len(board.rows) > 1]
    end = -len(TIMINGS)
    return [replace(t, header=t.header[:end], rows=[row[:end] for row in t.rows]) for t in tables]


def print_summary(groups: Sequence[Group], ranked: Sequence[Table] = ()) -> None:
    pooled = any(len(group.results) + len(group.failures) > 1 for group in groups)
    # An adaptive attack's method may differ between jobs although the sweep did not vary it.
    methods = {group.condition("attack_method") for group in groups} - {None}
    labels = [group.labels for group in groups]
    if len(methods) > 1:
        labels = [group.labels | {METHOD: group.condition("attack_method") or ""} for group in groups]
    if pooled:
        labels = [each | {"seeds": group.seeds()} for each, group in zip(labels, groups, strict=True)]
    for shown, with_intervals in LAYOUTS:
        header = [*(key.replace(".", ".\n") for key in labels[0]), *(SHOWN[name] for name in shown)]
        rows = [
            [*each.values(), *(group.cell(name, name in with_intervals) for name in shown)]
            for each, group in zip(labels, groups, strict=True)
        ]
        if fits(header, rows):
            break
    print_table(shared_conditions(groups), header, rows, len(labels[0]))
    say("Brackets hold 95% intervals." + (" ± is the standard deviation over seeds." if pooled else ""))
    for sentence in explain_marks(rows):
        say(sentence)
    for table in ranked:
        print_table(f"Leaderboard over the attacks: {table.scope}", table.header, table.rows, table.labels)
        say(table.verdict)
    for doubt in all_results(groups).doubts:
        say(f"Doubt: {doubt}")


def summary_csv(groups: Sequence[Group]) -> bytes:
    names = [name for name in LABELS if name in SHOWN or any(name in group.row.metrics for group in groups)]
    lines = []
    for group in groups:
        row, line = group.row, dict[str, Any](group.labels)
        line |= {name: group.condition(name) for name in CONDITIONS if name not in line}
        line |= {"seeds": row.seeds, "failed": group.failed, "not_run": len(group.failures) - group.failed}
        for name in names:
            line |= {name: row[name].value, f"{name}_std": row[name].spread}
            line |= {f"{name}_{part}": getattr(row[name], part) for part in ("low", "high", "count", "total")}
        line |= {name: row[name].value for name in TIMINGS}
        lines.append(line | {"chance": row.chance, "doubts": " ".join(row.doubts)})
    return csv_bytes((line.values() for line in lines), list(lines[0]))


def grid(groups: Sequence[Group], shown: Callable[[Group], object]) -> pd.DataFrame:
    """Return what is `shown` of each group, with the last varied setting across and the others down."""
    *down, across = groups[0].varied
    columns: dict[str, dict[str, object]] = {}
    for group in groups:
        row = ", ".join(filter(None, map(group.labels.get, down)))
        columns.setdefault(group.labels.get(across, ""), {})[row] = shown(group)
    return pd.DataFrame(columns).rename_axis(index=", ".join(down), columns=across)


def summary_map(groups: Sequence[Group]) -> bytes | None:
    """Return the detection rates as a heat map, if two or more settings vary and it stays readable."""
    if len(groups[0].varied) < 2:
        return None
    rates = grid(groups, lambda group: group.row[DETECTION].value)
    title = f"detection rate\n{textwrap.fill(shared_conditions(groups), 70)}"
    return heat_map(title, rates) if max(rates.shape) <= LARGEST_MAP else None


def summary_roc(groups: Sequence[Group]) -> bytes | None:
    """Return one figure with the ROC curve of every job in which an attack worked, if there is any."""
    results = all_results(groups)
    return png(results.plot_roc()) if any(each.detection_rate is not None for each in results) else None

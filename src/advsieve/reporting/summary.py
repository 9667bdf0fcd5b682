"""A sweep's results in one table, with seeds pooled."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from advsieve.reporting.figures import heat_map
from advsieve.reporting.tables import csv_bytes
from advsieve.reporting.terminal import LABELS, figure, interval, print_table, say

SHOWN = ("attack_success_rate", "detection_rate", "false_positive_rate", "auroc")
LARGEST_MAP = 60

Result = Mapping[str, Any]


@dataclass(frozen=True)
class Group:
    """The jobs that differ in their seed alone. `not_run` counts those whose detector lacked data."""

    settings: dict[str, str]
    results: list[Result]
    failed: int
    not_run: int = 0

    def values(self, name: str) -> list[float]:
        rates = (result["rates"].get(name, {}).get("value") for result in self.results)
        return [rate for rate in rates if rate is not None]

    def mean(self, name: str) -> float | None:
        return statistics.fmean(self.values(name)) if self.values(name) else None

    def spread(self, name: str) -> float | None:
        return statistics.stdev(self.values(name)) if len(self.values(name)) > 1 else None

    def single(self, name: str, part: str) -> Any:
        """Return a bound or count of a lone job. Seeds share their images, so theirs cannot be pooled."""
        return self.results[0]["rates"].get(name, {}).get(part) if len(self.results) == 1 else None

    def condition(self, name: str) -> Any:
        return self.results[0]["conditions"][name] if self.results else None

    def cell(self, name: str) -> str:
        if not self.results:
            return ""
        mean, spread = figure(name, self.mean(name)), self.spread(name)
        bounds = interval(name, self.single(name, "low"), self.single(name, "high"))
        if spread is not None:
            return f"{mean} ± {figure(name, spread).rstrip('%')}"
        return f"{mean} ({bounds})" if bounds else mean

    def note(self) -> str:
        notes = [f"{self.failed} failed"] * bool(self.failed) + ["not run"] * bool(self.not_run)
        if 0 < (measured := len(self.values("detection_rate"))) < len(self.results):
            notes.append(f"measurable in {measured}")
        verdicts = {result["above_chance"] for result in self.results}
        return ", ".join(notes + ["not above chance"] * (False in verdicts and True not in verdicts))


def is_failure(outcome: Result | None) -> bool:
    """`outcome` is a job's result or failure file, or None if it left neither."""
    return outcome is None or ("error" in outcome and not outcome["not_run"])


def pool_seeds(jobs: Sequence[tuple[Mapping[str, str], Result | None]]) -> list[Group]:
    grouped: dict[tuple[tuple[str, str], ...], list[Result | None]] = {}
    for settings, result in jobs:
        grouped.setdefault(tuple(item for item in settings.items() if item[0] != "seed"), []).append(result)
    groups = []
    for key, found in grouped.items():
        results = [outcome for outcome in found if outcome and "error" not in outcome]
        failed = sum(map(is_failure, found))
        groups.append(Group(dict(key), results, failed, len(found) - len(results) - failed))
    return groups


def shared_conditions(groups: Sequence[Group]) -> str:
    names = ("dataset", "model", "attack", "detector", "pixels", "fpr")
    found = {name: {group.condition(name) for group in groups if group.results} for name in names}
    found = {name: values for name, values in found.items() if name not in groups[0].settings}
    same = [f"{name}={values.pop()}" for name, values in found.items() if len(values) == 1]
    on_validation = all(group.condition("report_on") == "validation" for group in groups if group.results)
    return " ".join(same + ["report_on=validation"] * (bool(same) and on_validation))


def over_attacks(groups: Sequence[Group]) -> list[list[str]]:
    """Return the mean and the worst detection rate for each choice of the settings besides the attack."""
    cases: dict[tuple[str, ...], list[tuple[float | None, str]]] = {}
    for group in groups:
        attack = {key: value for key, value in group.settings.items() if key.partition(".")[0] == "attack"}
        rest = tuple(f"{key}={value}" for key, value in group.settings.items() if key not in attack)
        cases.setdefault(rest, []).append((group.mean("detection_rate"), " ".join(attack.values())))
    rows = []
    for rest, found in cases.items():
        measured = [(rate, name) for rate, name in found if rate is not None]
        if len(found) > 1 and measured:
            mean, (worst, name) = statistics.fmean(rate for rate, _ in measured), min(measured)
            count = f"{len(measured)} of {len(found)}"
            rows.append([" ".join(rest) or "all", count, f"{mean:.1%}", f"{worst:.1%}", name])
    return rows


def print_summary(groups: Sequence[Group]) -> None:
    keys, pooled = list(groups[0].settings), any(len(group.results) > 1 for group in groups)
    header = [*keys, *["seeds"] * pooled, *(LABELS[name] for name in SHOWN), ""]
    rows = [
        [*group.settings.values(), *[str(len(group.results))] * pooled, *map(group.cell, SHOWN), group.note()]
        for group in groups
    ]
    print_table(shared_conditions(groups), header, rows, len(keys))
    say("Brackets hold 95% intervals" + ("; ± is the standard deviation over seeds." if pooled else "."))
    if worst_cases := over_attacks(groups):
        header = ["settings", "attacks measured", "mean", "worst", "worst attack"]
        print_table("Detection rate over the attacks", header, worst_cases, 1)


def summary_csv(groups: Sequence[Group]) -> bytes:
    columns: dict[str, list[Any]] = {
        key: [group.settings[key] for group in groups] for key in groups[0].settings
    }
    for name in ("dataset", "model", "attack", "detector", "pixels", "fpr", "report_on"):
        columns.setdefault(name, [group.condition(name) for group in groups])
    columns["seeds"], columns["failed"] = [len(group.results) for group in groups], [g.failed for g in groups]
    columns["not_run"] = [group.not_run for group in groups]
    for name in (name for name in LABELS if name in SHOWN or any(group.values(name) for group in groups)):
        columns[name] = [group.mean(name) for group in groups]
        columns[f"{name}_std"] = [group.spread(name) for group in groups]
        for part in ("low", "high", "count", "total"):
            columns[f"{name}_{part}"] = [group.single(name, part) for group in groups]
    return csv_bytes(columns)


def summary_map(groups: Sequence[Group]) -> bytes | None:
    """Return a heat map with the last varied setting across, if two or more vary and it stays readable."""
    *down, across = list(groups[0].settings) or [""]
    places = [
        (", ".join(group.settings[key] for key in down), group.settings.get(across, "")) for group in groups
    ]
    rows, columns = (list(dict.fromkeys(labels)) for labels in zip(*places, strict=True))
    if not down or max(len(rows), len(columns)) > LARGEST_MAP:
        return None
    values = np.full((len(rows), len(columns)), np.nan)
    for group, (row, column) in zip(groups, places, strict=True):
        values[rows.index(row), columns.index(column)] = group.mean("detection_rate")
    return heat_map(
        f"detection rate\n{shared_conditions(groups)}", values, rows, columns, [", ".join(down), across]
    )

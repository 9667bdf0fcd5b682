"""A sweep's results in one table, with seeds pooled."""

import statistics
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from advsieve.reporting.figures import heat_map
from advsieve.reporting.tables import csv_bytes
from advsieve.reporting.terminal import LABELS, figure, fits, interval, print_table, say

SHOWN = {
    "clean_accuracy": "clean\naccuracy",
    "attack_success_rate": "attack\nsuccess",
    "detection_rate": "detection\nrate",
    "false_positive_rate": "false\npositives",
    "auroc": "AUROC",
    "noise_flag_rate": "flagged\nnoise",
    "jpeg_flag_rate": "flagged\nJPEG",
}
MAIN_RATES = ["detection_rate", "false_positive_rate"]
# The columns, and those of them with intervals, for narrower and narrower terminals.
LAYOUTS = [
    (list(SHOWN), ["attack_success_rate", *MAIN_RATES, "auroc"]),
    (list(SHOWN), MAIN_RATES),
    (["attack_success_rate", *MAIN_RATES, "auroc", "noise_flag_rate"], MAIN_RATES),
    (["attack_success_rate", *MAIN_RATES, "auroc"], MAIN_RATES),
    (["attack_success_rate", *MAIN_RATES], MAIN_RATES[:1]),
    (MAIN_RATES, MAIN_RATES[:1]),
]
OF_THE_ATTACK = ("dataset", "model", "source_model", "attack", "eps", "pixels")
CONDITIONS = (*OF_THE_ATTACK, "detector", "fit_attack", "fit_model", "fpr", "report_on")
TIMINGS = ("fit_seconds", "scoring_seconds_an_image")
LARGEST_MAP = 60

Result = Mapping[str, Any]


@dataclass(frozen=True)
class Group:
    """The jobs that differ in their seed alone. `not_run` counts those that lacked data or weights."""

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

    def seconds(self, name: str) -> float | None:
        timed = [result["timings"][name] for result in self.results if result["timings"][name] is not None]
        return statistics.fmean(timed) if timed else None

    def single(self, name: str, part: str) -> Any:
        """Return a bound or count of a lone job. Seeds share their images, so theirs cannot be pooled."""
        return self.results[0]["rates"].get(name, {}).get(part) if len(self.results) == 1 else None

    def condition(self, name: str) -> Any:
        return self.results[0]["conditions"][name] if self.results else None

    def cell(self, name: str, with_interval: bool) -> str:
        if not self.results:
            return ("failed" if self.failed else "not run") if name == "detection_rate" else ""
        text, spread = figure(name, self.mean(name)), self.spread(name)
        bounds = interval(name, self.single(name, "low"), self.single(name, "high"))
        if with_interval and spread is not None:
            text += f" ± {figure(name, spread).rstrip('%')}"
        elif with_interval and bounds:
            text += f" ({bounds})"
        return "* " * (name == "detection_rate" and self.is_at_chance()) + text

    def seeds(self) -> str:
        """Return how many seeds gave a detection rate, of how many were asked for."""
        measured, asked = len(self.values("detection_rate")), len(self.results) + self.failed + self.not_run
        return str(asked) if measured == asked else f"{measured} of {asked}"

    def is_at_chance(self) -> bool:
        verdicts = {result["above_chance"] for result in self.results}
        return False in verdicts and True not in verdicts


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
    """Return the conditions that all jobs share, less those that go without saying."""
    found = {name: {group.condition(name) for group in groups if group.results} for name in CONDITIONS}
    same = {
        name: values.pop()
        for name, values in found.items()
        if len(values) == 1 and name not in groups[0].settings
    }
    usual = {"source_model": same.get("model"), "fit_model": same.get("model"), "report_on": "evaluation"}
    shown = {name: value for name, value in same.items() if value not in (None, usual.get(name))}
    return " ".join(
        f"{name}={value:.4g}" if name == "eps" else f"{name}={value}" for name, value in shown.items()
    )


def over_attacks(groups: Sequence[Group]) -> list[list[str]]:
    """Return the mean and the worst detection rate for each choice of the settings besides the attack."""
    cases: dict[tuple[str, ...], list[tuple[float | None, str]]] = {}
    for group in groups:
        if group.results and group.results[0]["conditions"].get("attack_knew_detector"):
            continue  # An adaptive attack is judged by its evasion rate.
        attack = {key: value for key, value in group.settings.items() if key.partition(".")[0] == "attack"}
        rest = tuple(f"{key}={value}" for key, value in group.settings.items() if value and key not in attack)
        cases.setdefault(rest, []).append((group.mean("detection_rate"), " ".join(attack.values()).strip()))
    rows = []
    for rest, found in cases.items():
        measured = [(rate, name) for rate, name in found if rate is not None]
        if len(found) > 1 and measured:
            mean, (worst, name) = statistics.fmean(rate for rate, _ in measured), min(measured)
            count = f"{len(measured)} of {len(found)}"
            rows.append([" ".join(rest) or "all", count, f"{mean:.1%}", f"{worst:.1%}", name])
    return rows


def print_summary(groups: Sequence[Group]) -> None:
    keys, pooled = list(groups[0].settings), any(group.seeds() not in ("1", "0 of 1") for group in groups)
    for shown, with_intervals in LAYOUTS:
        header = [
            *(key.replace(".", ".\n") for key in keys),
            *["seeds"] * pooled,
            *(SHOWN[name] for name in shown),
        ]
        rows = [
            [
                *group.settings.values(),
                *[group.seeds()] * pooled,
                *(group.cell(name, name in with_intervals) for name in shown),
            ]
            for group in groups
        ]
        if fits(header, rows):
            break
    print_table(shared_conditions(groups), header, rows, len(keys))
    say("± is the standard deviation over seeds." if pooled else "Brackets hold 95% intervals.")
    if any(group.is_at_chance() for group in groups):
        say("* Detection is not above chance.")
    if worst_cases := over_attacks(groups):
        header = ["settings", "attacks measured", "mean", "worst", "worst attack"]
        print_table("Detection rate over the attacks that did not know the detector", header, worst_cases, 1)


def summary_csv(groups: Sequence[Group]) -> bytes:
    columns: dict[str, list[Any]] = {
        key: [group.settings[key] for group in groups] for key in groups[0].settings
    }
    for name in CONDITIONS:
        columns.setdefault(name, [group.condition(name) for group in groups])
    columns["seeds"], columns["failed"] = [len(group.results) for group in groups], [g.failed for g in groups]
    columns["not_run"] = [group.not_run for group in groups]
    for name in (name for name in LABELS if name in SHOWN or any(group.values(name) for group in groups)):
        columns[name] = [group.mean(name) for group in groups]
        columns[f"{name}_std"] = [group.spread(name) for group in groups]
        for part in ("low", "high", "count", "total"):
            columns[f"{name}_{part}"] = [group.single(name, part) for group in groups]
    for name in TIMINGS:
        columns[name] = [group.seconds(name) for group in groups]
    return csv_bytes(columns)


def summary_map(groups: Sequence[Group]) -> bytes | None:
    """Return a heat map with the last varied setting across, if two or more vary and it stays readable."""
    *down, across = list(groups[0].settings) or [""]
    places = [
        (", ".join(filter(None, map(group.settings.get, down))), group.settings.get(across, ""))
        for group in groups
    ]
    rows, columns = (list(dict.fromkeys(labels)) for labels in zip(*places, strict=True))
    if not down or max(len(rows), len(columns)) > LARGEST_MAP:
        return None
    values = np.full((len(rows), len(columns)), np.nan)
    for group, (row, column) in zip(groups, places, strict=True):
        values[rows.index(row), columns.index(column)] = group.mean("detection_rate")
    return heat_map(
        f"detection rate\n{textwrap.fill(shared_conditions(groups), 70)}",
        values,
        rows,
        columns,
        [", ".join(down), across],
    )

"""The rows that jobs make once their seeds are pooled."""

import math
import statistics
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from advsieve.evaluation.rates import Chance, Rate, against_chance
from advsieve.results.record import Record
from advsieve.results.settings import SettingTexts, family_of

Identity = tuple[tuple[str, str], ...]
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

PROTOCOL = (
    "dataset",
    "model",
    "pixels",
    "upload",
    "fpr",
    "split_seed",
    "calibrate_on",
    "report_on",
    "shares",
    "samples",
)
"""Rows are ranked or summarised together only where all these agree."""
FIT = ("fit_attack", "fit_model")
DERIVED = ("detector.crafts_attacks",)
"""Other settings decide these, so they tell no rows apart."""


@dataclass(frozen=True)
class Estimate(Rate):
    """The mean over the `seeds` that gave a value. `spread` is their standard deviation."""

    spread: float | None = None
    seeds: int = 1


NO_ESTIMATE = Estimate(None, None, None, None, 0, seeds=0)


@dataclass(frozen=True, eq=False)
class Row:
    """The jobs that differ in their seed alone. A row that was read from a result file has no `records`."""

    study: str
    settings: SettingTexts
    metrics: Mapping[str, Estimate]
    seeds: int = 1
    doubts: Sequence[str] = ()
    records: Sequence[Record] = field(default=(), repr=False)

    def __getitem__(self, name: str) -> Estimate:
        return self.metrics.get(name, NO_ESTIMATE)

    def is_set(self, key: str) -> bool:
        return self.settings.get(key) == "true"

    @property
    def chance(self) -> Chance | None:
        return against_chance(self["detection_rate"], self["false_positive_rate"])

    @property
    def is_adaptive(self) -> bool:
        return self.is_set("attack_knew_detector")

    @property
    def is_fitted_elsewhere(self) -> bool:
        return self.is_set("fitted_elsewhere")

    def identity(self, *families: str, without: Sequence[str] = ()) -> Identity:
        """Return the settings of `families`, or all, less the keys and families in `without`."""
        left_out = {*without, *DERIVED}
        return tuple(
            (key, value)
            for key, value in sorted(self.settings.items())
            if (family_of(key) in families or not families)
            and key not in left_out
            and family_of(key) not in without
        )


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def pool(metrics: Sequence[Mapping[str, Any]]) -> Estimate:
    """Seeds share their images, so more of them do not narrow the interval: it is the mean of theirs."""
    measured = [metric for metric in metrics if metric.get("value") is not None]
    if not measured:
        return NO_ESTIMATE

    def mean(part: str) -> float | None:
        parts: list[Any] = [metric.get(part) for metric in measured]
        return None if None in parts else math.fsum(parts) / len(parts)

    value, low, high, total = map(mean, ("value", "low", "high", "total"))
    if len(measured) == 1:
        return Estimate(value, low, high, measured[0].get("count"), round(total or 0))
    spread = statistics.stdev(metric["value"] for metric in measured)
    return Estimate(value, low, high, None, round(total or 0), spread, len(measured))


def pool_seeds(records: Sequence[Record]) -> Row:
    """Pool one job's `records`, which come oldest first: each seed's latest that ran the latest code."""
    last = records[-1]
    by_seed = {each.seed: each for each in records if each.content.get("code") == last.content.get("code")}
    kept = [by_seed[seed] for seed in sorted(by_seed)]
    found = [record.content["figures"] for record in kept]
    names = dict.fromkeys(name for metrics in found for name in metrics)
    metrics = {name: pool([each.get(name, {}) for each in found]) for name in names}
    doubts = dict.fromkeys(doubt for record in kept for doubt in record.content.get("doubts", ()))
    return Row(last.study, last.settings, metrics, len(kept), list(doubts), kept)


def pool_records(records: Iterable[Record]) -> list[Row]:
    """Return a row for each study and set of settings among `records`, which come oldest first."""
    return [pool_seeds(same) for same in group_by(records, lambda record: record.identity).values()]

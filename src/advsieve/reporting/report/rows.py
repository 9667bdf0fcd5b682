"""Jobs, and the rows that they make once their seeds are pooled."""

import math
import statistics
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from advsieve.errors import InputError, first_line, require
from advsieve.evaluation.rates import Rate
from advsieve.reporting.report.artifacts import setting_number

Settings = Mapping[str, str]
Selection = Mapping[str, Sequence[str]]
Identity = tuple[tuple[str, str], ...]
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

PROTOCOL = (
    "dataset",
    "model",
    "pixels",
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
SHORT_KEYS = {"eps": "attack.eps", "bit_depth": "detector.bit_depth"}


@dataclass(frozen=True)
class Estimate(Rate):
    """The mean over the `seeds` that gave a value. `spread` is their standard deviation."""

    spread: float | None = None
    seeds: int = 1


NO_ESTIMATE = Estimate(None, None, None, None, 0, seeds=0)


@dataclass(frozen=True)
class Job:
    """`record` is its `report.json`, and `read` fetches any other of its files."""

    study: str
    record: Mapping[str, Any]
    read: Callable[[str], bytes]

    @property
    def settings(self) -> Settings:
        settings: Settings = self.record["settings"]
        return settings

    @contextmanager
    def opened(self, file: str) -> Iterator[bytes]:
        """Give the content of `file` to a block that parses it."""
        try:
            yield self.read(file)
        except (OSError, ValueError, IndexError) as error:
            raise InputError(
                f"A run of {self.study} has lost its {file}: {first_line(error)} Run that study again."
            ) from error


@dataclass(frozen=True, eq=False)
class Row:
    """The jobs that differ in their seed alone. A row that was read from a result file has no `jobs`."""

    study: str
    settings: Settings
    figures: Mapping[str, Estimate]
    seeds: int = 1
    jobs: Sequence[Job] = field(default=(), repr=False)

    def __getitem__(self, name: str) -> Estimate:
        return self.figures.get(name, NO_ESTIMATE)

    def is_set(self, key: str) -> bool:
        return self.settings.get(key) == "true"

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


def family_of(key: str) -> str:
    return key.partition(".")[0]


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def pool(figures: Sequence[Mapping[str, Any]]) -> Estimate:
    """Seeds share their images, so more of them do not narrow the interval: it is the mean of theirs."""
    measured = [figure for figure in figures if figure.get("value") is not None]
    if not measured:
        return NO_ESTIMATE

    def mean(part: str) -> float | None:
        parts: list[Any] = [figure.get(part) for figure in measured]
        return None if None in parts else math.fsum(parts) / len(parts)

    spread = statistics.stdev(figure["value"] for figure in measured) if len(measured) > 1 else None
    return Estimate(
        mean("value"), mean("low"), mean("high"), None, round(mean("total") or 0), spread, len(measured)
    )


def pool_jobs(jobs: Iterable[Job]) -> list[Row]:
    """`jobs` come oldest first. Of those that repeat each other in a study, the latest counts."""
    rows = []
    for (study, _), same in group_by(jobs, lambda job: (job.study, frozenset(job.settings.items()))).items():
        by_seed = {job.record["seed"]: job for job in same}
        latest = [by_seed[seed] for seed in sorted(by_seed)]
        found = [job.record["figures"] for job in latest]
        names = dict.fromkeys(name for figures in found for name in figures)
        figures = {name: pool([each.get(name, {}) for each in found]) for name in names}
        rows.append(Row(study, same[0].settings, figures, len(latest), latest))
    return rows


def read_selection(terms: Iterable[str]) -> dict[str, list[str]]:
    selection = {}
    for term in terms:
        key, _, values = term.partition("=")
        require(key and values, f"Cannot read `{term}`. Write key=value, or key=one,another.")
        selection[SHORT_KEYS.get(key, key)] = values.split(",")
    return selection


def is_same(text: str, wanted: str) -> bool:
    one, other = setting_number(text), setting_number(wanted)
    return text == wanted if one is None or other is None else math.isclose(one, other, rel_tol=1e-6)


def matches(settings: Settings, selection: Selection) -> bool:
    """`null` also finds the jobs that lack the setting, as DeepFool lacks an eps."""
    return all(
        any(is_same(settings.get(key, "null"), each) for each in values) for key, values in selection.items()
    )

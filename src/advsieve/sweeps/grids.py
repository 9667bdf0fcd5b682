"""A study's grids, and the jobs that they come to once the command line has narrowed or changed them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from advsieve.errors import require

CHOICES = ("dataset", "model", "source_model", "fit_model", "fit_attack", "attack", "detector")
"""Jobs are ordered by these, so that neighbours share their data and models."""

Grid = Mapping[str, Sequence[str]]
Overrides = dict[str, str]


def place(key: str) -> int:
    return CHOICES.index(key) if key in CHOICES else len(CHOICES)


@dataclass
class Study:
    """`has_setting(job, key)` says whether the job's choices have that setting, as DeepFool has no eps."""

    grids: Sequence[Grid]
    when: Mapping[str, Grid]
    has_setting: Callable[[Overrides, str], bool]
    kept: dict[str, Sequence[str]] = field(default_factory=dict)
    replaced: dict[str, Sequence[str]] = field(default_factory=dict)

    @property
    def axes(self) -> set[str]:
        """The keys that tell jobs apart, unlike those that only size them."""
        listed = (item for grid in [*self.grids, *self.when.values()] for item in grid.items())
        by_grid = {(key, tuple(values)) for grid in self.grids for key, values in grid.items()}
        differing = (key for key, count in Counter(key for key, _ in by_grid).items() if count > 1)
        return {*CHOICES, *differing, *(key for key, values in listed if len(values) > 1)}

    def expand(self, grid: Grid, pending: Grid, job: Overrides) -> Iterator[Overrides]:
        if not pending:
            yield job
            return
        key = min(pending, key=place)
        rest = {other: values for other, values in pending.items() if other != key}
        values = self.replaced.get(key) or [
            value for value in pending[key] if value in self.kept.get(key, pending[key])
        ]
        for value in values:
            usual = self.when.get(f"{key}={value}", {})
            added = {other: each for other, each in usual.items() if other not in grid and other not in job}
            yield from self.expand(grid, rest | added, job | {key: value})

    def products(self) -> list[Overrides]:
        grids = self.grids
        if "dataset" in self.replaced:
            # A grid that is written for one of the study's data sets does not carry over to another.
            widest = max(len(grid.get("dataset", ())) for grid in grids)
            grids = [grid for grid in grids if len(grid.get("dataset", ())) == widest]
        return [
            job for grid in grids for job in self.expand(grid, self.kept | self.replaced | dict(grid), {})
        ]

    def jobs(self, given: Grid) -> list[Overrides]:
        """Values that the study lists pick out their jobs. Any others take the place of the study's."""
        whole = self.products()
        for key in {key for grid in self.grids for key in grid}:
            require(
                any(key in job and self.has_setting(job, key) for job in whole),
                f"The study sets {key}, which none of its jobs has. Correct its YAML file.",
            )
        for key in sorted(given, key=place):
            listed = {job.get(key) for job in self.products()}
            narrows = key in self.axes and listed >= set(given[key])
            (self.kept if narrows else self.replaced)[key] = given[key]
        jobs = [
            {key: value for key, value in job.items() if self.has_setting(job, key)}
            for job in self.products()
        ]
        for key in given:
            require(
                any(key in job for job in jobs),
                f"None of these jobs has a setting {key}. `--cfg job` lists the settings of one.",
            )
        distinct = {frozenset(job.items()): job for job in jobs}
        return list(distinct.values())

"""The doctor's work as stages, so that it reaches the ranks just as a job's does."""

import json
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

import torch

from advsieve.cache.entries import Draft
from advsieve.cache.stage import Placement, Stage
from advsieve.doctor.checks import Check, Checks
from advsieve.doctor.machine import describe_rank
from advsieve.doctor.speeds import own_speeds, training_speed
from advsieve.errors import explain
from advsieve.rank import Rank
from advsieve.training.task import TrainingPrecision
from advsieve.workdir import Workdir

REPORTS, HELD = "reports.json", "doctor"


@dataclass
class Report:
    """What one rank found."""

    place: str
    checks: list[Check] = field(default_factory=list)
    speeds: dict[str, float] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Examination(Stage):
    """Gathers a `Report` from each rank. It does not rely on their sharing a folder, which it is to check."""

    kind = "doctor"

    def outputs(self) -> list[str]:
        return [REPORTS]

    @abstractmethod
    def examine(self, rank: Rank, report: Report) -> None: ...

    def run(self, draft: Draft, rank: Rank) -> None:
        report = Report(describe_rank(rank))
        self.examine(rank, report)
        reports = [report] * rank.count
        if rank.count > 1:
            torch.distributed.all_gather_object(reports, report)
        if rank.index == 0:
            draft.write_json(REPORTS, list(map(asdict, reports)))


@dataclass(frozen=True)
class EachAlone(Examination):
    """What a rank does without the others. The coordinator holds the lock `HELD` in `workdir`."""

    workdir: Workdir

    @property
    def placement(self) -> Placement:
        return "ranks"

    def storage(self) -> Iterator[Check]:
        is_shared = self.workdir.locks.is_dir()
        yield Check("Work directory: not seen by a rank", int(not is_shared), 0)
        if is_shared:
            yield Check(
                "Work directory: a held lock is free to a rank", int(not self.workdir.is_locked(HELD)), 0
            )

    def examine(self, rank: Rank, report: Report) -> None:
        checks = Checks(rank)
        for part in (self.storage, checks.arithmetic, checks.attacks, checks.scores):
            try:
                report.checks += part()
            except Exception as error:  # The other parts may still tell where the fault is.
                report.errors.append(explain(error))
        if not report.errors:
            report.speeds = own_speeds(rank.device)


@dataclass(frozen=True)
class AllTogether(Examination):
    precision: TrainingPrecision

    @property
    def placement(self) -> Placement:
        return "training"

    def examine(self, rank: Rank, report: Report) -> None:
        report.checks += Checks(rank).training(self.precision)
        report.speeds = training_speed(rank, self.precision)


def read_reports(draft: Draft) -> list[Report]:
    stored = json.loads(draft.files()[REPORTS].read_bytes())
    return [Report(**each | {"checks": [Check(**check) for check in each["checks"]]}) for each in stored]

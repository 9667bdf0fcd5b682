"""What follows an adaptive attack: the budget that each evasion needs, and the attack's checks."""

from collections import Counter
from dataclasses import asdict, dataclass, replace

import torch
from torch import Tensor

from advsieve.attacks import Adaptive, Goal, Guard
from advsieve.attacks.adaptive.binarization import binarization
from advsieve.attacks.adaptive.checks import Checker
from advsieve.attacks.adaptive.scorers import Blind
from advsieve.cache.entries import Draft
from advsieve.cache.shards import Layout, Producer, ShardedStage, ShardTable
from advsieve.cache.stage import Stage
from advsieve.engine.stages.examples import StoredGuard
from advsieve.engine.stages.targets import StoredTarget
from advsieve.evaluation.checks import Check
from advsieve.memory import batch_size
from advsieve.models.tuned import isolated
from advsieve.pixels import as_float
from advsieve.rank import Rank
from advsieve.spec import ObjectSpec

CHECKS = "checks.json"


@dataclass(frozen=True)
class Contest:
    """An adaptive attack, the model that it crafts on, any detector, and the clean images."""

    attack: ObjectSpec
    model: StoredTarget
    guard: StoredGuard | None
    clean: ShardTable

    def armed(self, device: torch.device) -> Adaptive:
        """Return the attack, knowing the detector."""
        attack: Adaptive = self.attack.build()
        return attack.against(self.guard.load(device) if self.guard else Guard(Blind(), 0))

    def images(self, rows: list[int], device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the clean images of `rows` as floats, and their labels."""
        images, labels = (self.clean.column(name)[torch.tensor(rows).long()] for name in ("images", "label"))
        return as_float(images).to(device), labels.to(device)


@dataclass(frozen=True)
class NeededBudgets(ShardedStage):
    """The size of the smallest evasion found for each of the clean images of `rows`."""

    contest: Contest
    rows: list[int]

    kind = "examples"
    activity = "Finding the smallest evasions"

    @property
    def layout(self) -> Layout:
        return replace(self.contest.clean.layout, count=len(self.rows))

    def producer(self, device: torch.device) -> Producer:
        attack, model = self.contest.armed(device), self.contest.model.load(device)

        def search(places: Tensor) -> dict[str, Tensor]:
            with isolated(device):
                images, labels = self.contest.images([self.rows[place] for place in places.tolist()], device)
                size = batch_size(images)
                pairs = zip(images.split(size), labels.split(size), strict=True)
                found = [attack.needed_budgets(model, batch, Goal(classes)) for batch, classes in pairs]
            return {"budget": torch.cat(found).double()}

        return search


@dataclass(frozen=True)
class AttackChecks(Stage):
    """The checks that need the models.

    Args:
        contest: What is checked.
        judge: The target.
        crafted: The attack's images.
        attacked: The rows that it was given.
        survivors: Those of them on which it found no evasion.
        usual_score: The median score of clean images.
        median: The median budget that an evasion needs, if it was measured.
        at_median: Rows that need at least that, the least first.
    """

    contest: Contest
    judge: StoredTarget
    crafted: ShardTable
    attacked: list[int]
    survivors: list[int]
    usual_score: float
    median: float | None
    at_median: list[int]

    kind = "attacks"

    def outputs(self) -> list[str]:
        return [CHECKS]

    def run(self, draft: Draft, rank: Rank) -> None:
        with isolated(rank.device):
            checks = self.checks(rank.device)
        draft.write_json(CHECKS, {name: asdict(check) for name, check in checks.items()})

    def checks(self, device: torch.device) -> dict[str, Check]:
        """Return those that apply."""
        contest, attack, checks = self.contest, self.contest.armed(device), dict[str, Check]()
        checker = Checker(attack, contest.model.load(device), self.judge.load(device))
        if rows := self.attacked[: attack.check_images]:
            checks |= binarization(attack, checker.model, *contest.images(rows, device))
        if rows := self.survivors[: attack.check_images]:
            checks |= checker.second_tries(*contest.images(rows, device))
        if self.median and (rows := self.at_median[: attack.check_images]):
            checks |= checker.median_budget(*contest.images(rows, device), self.median)
        found = Counter[str]()
        size = batch_size(self.crafted.column("images")[torch.arange(1)], device)
        for batch in torch.tensor(self.survivors).split(size) if self.survivors else ():
            points, labels = (self.crafted.column(name)[batch].to(device) for name in ("images", "label"))
            signs = checker.indicators(as_float(points), labels, self.usual_score)
            found.update({name: int(shown.sum()) for name, shown in signs.items()})
        return checks | {name: Check.among(count, len(self.attacked)) for name, count in found.items()}

"""AutoAttack's settings, and the order of its members."""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Literal

import torch
from torch import Tensor

from advsieve.arguments import AtLeastTwo, Count, Positive, Proportion, Schema, validate
from advsieve.attacks.apgd import LEAST_RISES
from advsieve.attacks.auto.ascent import Loss, ascend
from advsieve.attacks.auto.fab import fab
from advsieve.attacks.auto.square import square
from advsieve.attacks.auto.survivors import Survivors
from advsieve.attacks.ball import Ball
from advsieve.attacks.base import Attack
from advsieve.attacks.budget import check_eps, usable_eps
from advsieve.attacks.goal import Goal
from advsieve.attacks.library import MOST_TARGET_CLASSES, TorchAttack
from advsieve.errors import require
from advsieve.memory import batch_size
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import Precision

Name = Literal["AutoAttack", "APGD", "APGDT"]
Run = tuple[int | None, int]
"""The rank of the rival class that is aimed at, if any, and the number of the restart."""

VERSIONS = {
    "standard": {"apgd-ce": 1, "apgd-t": 1, "fab-t": 1, "square": 1},
    "plus": {"apgd-ce": 5, "apgd-dlr": 5, "fab": 5, "square": 1, "apgd-t": 1, "fab-t": 5},
    "rand": {"apgd-ce": 1, "apgd-dlr": 1},
}
"""The authors' members in their order, with the restarts of each."""
NOT_FOR = {
    "AutoAttack": {"loss", "n_restarts"},
    "APGD": {"version", "n_classes", "n_queries"},
    "APGDT": {"version", "loss", "n_queries"},
}

logger = logging.getLogger(__name__)


class Options(Schema):
    """The settings that torchattacks has for these attacks, under its names.

    Attributes:
        norm: Of the budget.
        version: Which members AutoAttack has.
        loss: APGD's.
        n_restarts: How many random starts APGD or APGDT gets.
        rho: The share of APGD's steps that must raise the loss, or else the step size halves.
        n_classes: How many of the likeliest classes are considered, the image's own included.
        n_queries: Square's.
        eot_iter: How many gradients are averaged. A target repeats its answers, so one is their mean.
        verbose: Whether to log how many images each member leaves.
    """

    norm: Literal["Linf", "L2"] = "Linf"
    version: Literal["standard", "plus", "rand"] = "standard"
    loss: Loss = "ce"
    n_restarts: Count = 1
    rho: Proportion = LEAST_RISES
    n_classes: AtLeastTwo = MOST_TARGET_CLASSES
    n_queries: Count = 5000
    eot_iter: Count = 1
    verbose: bool = False


@dataclass(frozen=True, kw_only=True)
class AutoAttack(Attack):
    """APGD, targeted APGD, targeted FAB and Square in turn, each on the images that the others left.

    Croce and Hein 2020, "Reliable Evaluation of Adversarial Robustness with an Ensemble of Diverse
    Parameter-free Attacks". An image is returned at the first point that fools the model, or else unchanged.

    Args:
        name: The whole ensemble, or `APGD` or the targeted `APGDT` alone.
        eps: The budget, in the norm of `options`.
        steps: Of each run of APGD and FAB.
        options: Any of `Options`.
        precision: Of the search: `float32`, `bfloat16`, or `auto` for bfloat16 where the device has it.
    """

    name: Name = "AutoAttack"
    eps: Positive = 8 / 255
    steps: Count = 100
    options: dict[str, bool | int | float | str] = field(default_factory=dict)
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._options.norm == "Linf":
            check_eps(self.eps, self.pixels)
        misplaced = ", ".join(
            sorted(self._options.model_dump(exclude_defaults=True).keys() & NOT_FOR[self.name])
        )
        require(not misplaced, f"{self.name} has no {misplaced} among its options.")

    @property
    def effective_eps(self) -> float | None:
        return usable_eps(self.eps, self.pixels) if self._options.norm == "Linf" else None

    def images_at_once(self, model: TunedModel, images: Tensor) -> int:
        # The members batch for themselves: with several batches' survivors they can keep them full.
        return 4 * super().images_at_once(model, images)

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        eps = self.effective_eps
        ball = Ball.around(images, eps or self.eps, "linf" if eps else "l2", self.pixels)
        everyone = Survivors.of(model, self.precision, ball, goal)
        rivals = min(self._options.n_classes - 1, everyone.rivals.shape[1])
        for member, restarts in self._members.items():
            runs = list(product(range(rivals) if member.endswith("-t") else [None], range(restarts)))
            while runs and len(rows := everyone.rows()):
                # A few survivors would leave the cores idle, so several of their runs share a batch.
                count = max(1, batch_size(images) // len(rows))
                copies = self._run(member, runs[:count], everyone[rows], rivals)
                for part in reversed(torch.arange(len(copies.found), device=rows.device).split(len(rows))):
                    fooled = ~copies.is_alive[part]  # The earliest run wins, as if they had taken turns.
                    everyone.found[rows[fooled]] = copies.found[part[fooled]]
                    everyone.is_alive[rows[fooled]] = False
                del runs[:count]
            level = logging.INFO if self._options.verbose else logging.DEBUG
            logger.log(level, "%s leaves %d of %d images.", member, len(everyone.rows()), len(images))
        return everyone.found

    @cached_property
    def _options(self) -> Options:
        options: Options = validate(Options, self.options, "options")
        return options

    @property
    def _members(self) -> dict[str, int]:
        options = self._options
        return {
            "AutoAttack": VERSIONS[options.version],
            "APGD": {f"apgd-{options.loss}": options.n_restarts},
            "APGDT": {"apgd-t": options.n_restarts},
        }[self.name]

    def _run(self, member: str, runs: list[Run], some: Survivors, rivals: int) -> Survivors:
        """Return a copy of `some` for each of `runs`, one after the other, after `member` has attacked it."""
        if member == "square":
            self._square(some)
            return some
        is_fab, starts, aims = member.startswith("fab"), [], []
        for rank, restart in runs:
            share = (0.5 if restart else 0) if is_fab else 1
            starts.append(some.random_start(self.seed, f"{member} (rival {rank}, start {restart})", share))
            aims.append(some.rivals[:, :rivals] if rank is None else some.rivals[:, rank, None])
        copies = replace(some[some.rows().repeat(len(runs))], rivals=torch.cat(aims))
        if is_fab:
            fab(copies, torch.cat(starts), self.steps)
        else:
            loss: Loss = "ce" if member == "apgd-ce" else "dlr"
            ascend(copies, torch.cat(starts), self.steps, self._options.rho, loss, member == "apgd-t")
        return copies

    def _square(self, survivors: Survivors) -> None:
        queries = self._options.n_queries
        if self._options.norm == "Linf":
            square(survivors, queries, self.seed)
            return
        options: dict[str, Any] = {"norm": "L2", "n_queries": queries, "resc_schedule": False}
        library = TorchAttack(
            name="Square", eps=self.eps, options=options, pixels=self.pixels, seed=self.seed
        )
        for rows, clean in survivors.batches(survivors.rows(), survivors.ball.centres):
            survivors.confirm(rows, library.craft(survivors.model, clean, survivors.goal[rows]))


@dataclass(frozen=True, kw_only=True)
class APGD(AutoAttack):
    """Auto-PGD alone: PGD with momentum, whose step size halves for each image when it stalls.

    Croce and Hein 2020. It takes the settings of `AutoAttack`: `name`, `eps`, `steps`, `options` and
    `precision`.
    """

    name: Name = "APGD"

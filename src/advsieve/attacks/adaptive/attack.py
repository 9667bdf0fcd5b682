"""The attack that knows the detector."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor, nn

from advsieve.arguments import AtLeastTwo, Count, Natural, Positive
from advsieve.attacks.adaptive.evasion import Evasion
from advsieve.attacks.adaptive.members import BLACK_BOX, MEMBERS, Member, ensemble, offer
from advsieve.attacks.adaptive.methods import Single, run_method
from advsieve.attacks.adaptive.minimum_norm import smallest_evasions
from advsieve.attacks.adaptive.scorers import Averaged, gives_gradient, is_random
from advsieve.attacks.ball import Norm, diagonal
from advsieve.attacks.base import Attack, Guard, Scorer
from advsieve.attacks.budget import check_eps, quantize, usable_eps, whole_levels
from advsieve.attacks.goal import Goal
from advsieve.defaults import DataInfo
from advsieve.errors import InputError
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import Precision
from advsieve.pixels import Pixels

USUAL_EPS = {"linf": 8 / 255, "l2": 0.5}


@dataclass(frozen=True, kw_only=True)
class Adaptive(Attack):
    """Fools the target and passes the detector. Call `against` first.

    By default each image gets the worst case over an ensemble, and leaves it as soon as it scores safely.
    Of all the points that fool the target, the one with the lowest score is returned.

    Args:
        eps: The budget in `norm`, where pixels span [0, 1]. By default 8/255, or in a job the data set's
            usual one; in L2, 0.5.
        norm: `linf` or `l2`.
        steps: The steps an image gets from a single method, over all starts.
        method: `ensemble`, or one of its members. `orthogonal` and `selective` are those of Bryniarski et
            al. 2022, "Evading Adversarial Example Detection Defenses with Orthogonal Projected Gradient
            Descent", and become `queries` if the detector has no gradient. That tries changes and keeps
            those that lower the score. `random` does not even use the target's gradient.
        rivals: How many of the likeliest wrong classes the ensemble's joint loss aims at in turn.
        draws: Over how many draws a random detector's scores and gradients are averaged.
        check_images: On how many images a job runs each costly check of the attack.
        budget_images: On how many images a job with the ensemble finds the budget that an evasion needs.
    """

    eps: Positive | None = None
    norm: Norm = "linf"
    steps: Count = 100
    method: Literal["ensemble", Single] = "ensemble"
    rivals: Count = 3
    draws: AtLeastTwo = 8
    check_images: Natural = 8
    budget_images: Natural = 100
    guard: Guard | None = field(default=None, init=False, repr=False, compare=False)

    needs_detector: ClassVar[bool] = True
    precision: ClassVar[Precision] = "auto"
    """That of the plain members, on which the images depend."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.norm == "linf":
            check_eps(self.eps or USUAL_EPS["linf"], self.pixels)
        else:  # The least change of an 8-bit image is one level in either norm.
            check_eps(min(self.budget, 1), self.pixels)

    @classmethod
    def for_data(cls, data: DataInfo) -> dict[str, Any]:
        return {"eps": lambda given: USUAL_EPS["l2"] if given.get("norm") == "l2" else data.eps}

    @property
    def budget(self) -> float:
        """The radius in `norm` that these pixels can use."""
        eps = self.eps or USUAL_EPS[self.norm]
        return usable_eps(eps, self.pixels) if self.norm == "linf" else eps

    @property
    def effective_eps(self) -> float | None:
        return self.budget if self.norm == "linf" else None

    def against(self, guard: Guard) -> Self:
        return self.holding("guard", guard)

    def settings_against(self, detector: Scorer, images: Tensor) -> dict[str, object]:
        method = self.method_against(detector, images)
        return {} if method == self.method else {"method": method}

    def method_against(self, detector: Scorer, images: Tensor) -> Literal["ensemble", Single]:
        """Return the method that really runs."""
        needs_gradient = self.method not in ("ensemble", *BLACK_BOX)
        return "queries" if needs_gradient and not gives_gradient(detector, images) else self.method

    def problem(self, model: TunedModel, images: Tensor, goal: Goal) -> Evasion:
        """Return an empty record for `images`, in which a random detector is averaged."""
        if (guard := self.guard) is None:
            raise InputError(
                "This attack needs the detector. Use attack.against(Guard(detector, threshold))."
            )
        if is_random(guard.detector, images):
            guard = replace(guard, detector=Averaged(guard.detector, self.draws))
        return Evasion(model, guard, images, goal, self.budget, self.norm, self.pixels)

    def forms(self, problem: Evasion) -> list[Evasion]:
        """Return `problem`, and before it its form in whole grey levels if its pixels are floats.

        Rounding alone gets past a detector that looks for values between the levels, as EBD does.
        """
        # Strictly inside the budget, or holding the result to it could move a value off its level.
        eps = problem.eps - 1e-6 if self.norm == "linf" else problem.eps * (1 - 1e-4)
        if self.pixels == "uint8" or not whole_levels(eps):
            return [problem]
        levels: Pixels = "uint8"
        eps = usable_eps(eps, levels) if self.norm == "linf" else eps
        return [replace(problem, clean=quantize(problem.clean, levels), eps=eps, pixels=levels), problem]

    def members(self, problem: Evasion) -> list[tuple[str, Member]]:
        """Return by name, and in order, the attacks that `problem` gets."""
        detector, images = problem.guard.detector, problem.clean
        if (method := self.method_against(detector, images)) != "ensemble":
            return [(method, partial(run_method, method, self.steps, self.seed))]
        has_gradient = gives_gradient(detector, images)
        return ensemble(problem, self.steps, self.rivals, self.seed, has_gradient=has_gradient)

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        return self.craft_with_notes(model, images, goal)[0]

    def blank_notes(self, count: int) -> dict[str, Tensor]:
        """Return each image's `member`, whether it `passed` on the way, and whether it was still `gaining`.

        The member, by its place in `MEMBERS`, is the first that evaded, or else the one that came nearest.
        """
        passed, gaining = torch.zeros(2, count, dtype=torch.bool)
        return {"member": torch.full((count,), -1), "passed": passed, "gaining": gaining}

    def craft_with_notes(
        self, model: TunedModel, images: Tensor, goal: Goal
    ) -> tuple[Tensor, dict[str, Tensor]]:
        worst = self.problem(model, images, goal)
        notes = {name: note.to(images.device) for name, note in self.blank_notes(len(images)).items()}
        for form in self.forms(worst):
            for name, member in self.members(form):
                if not len(rows := worst.unfinished()):
                    break
                own, before = form.anew(rows), worst.best[rows]
                known = worst.score[rows], worst.margin[rows]
                # A member of the ensemble starts afresh, and so finds the very images that it would alone.
                if self.method != "ensemble" and worst.history:
                    offer(own, before)
                member(own)
                points = own.best
                if form is not worst:
                    points = worst.ball[rows].project(points)
                with torch.no_grad():
                    worst.visit(rows, points)
                improved = (worst.best[rows] != before).flatten(1).any(1)
                notes["member"][rows[improved & ~notes["passed"][rows]]] = MEMBERS.index(name)
                notes["passed"] |= worst.score <= worst.guard.limit
                notes["gaining"][rows[improved]] = own.still_gaining(*known)[improved]
        return worst.best, notes

    def evades(
        self, model: nn.Module | TunedModel, images: Tensor, labels: Tensor, judge: TunedModel | None = None
    ) -> Tensor:
        """Attack `images`, and return which then fool the target and pass the detector."""
        result = self(model, images, labels, judge=judge)
        assert self.guard
        return result.success & (self.guard.detector.score(result.images) <= self.guard.limit)

    def needed_budgets(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        """Return the size in `norm` of each image's smallest evasion that was found, whatever `eps` is.

        Where none was found, it is the budget that limits nothing.
        """
        widest = diagonal(self.norm, images.shape)
        problem = replace(self.problem(model, images, goal), eps=widest)
        needed, rows = torch.full_like(problem.margin, widest), problem.unfinished()
        for form in self.forms(problem):
            points, judge = smallest_evasions(form, self.steps, self.seed), problem.anew(rows)
            with torch.no_grad():
                judge.visit(rows, points)
            found = torch.where(judge.score <= judge.guard.limit, problem.ball.distance(points), widest)
            needed = torch.minimum(needed, found)
        return needed

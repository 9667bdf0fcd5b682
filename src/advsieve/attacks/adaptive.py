"""Attacks on the target and a fitted detector together (Bryniarski et al. 2022)."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import torch
from torch import Tensor
from torch.nn import functional

from advsieve.arguments import Count
from advsieve.attacks.base import BoundedAttack, Guard, Scorer
from advsieve.attacks.budget import per_image, quantize, whole_levels
from advsieve.attacks.evasion import Evasion, random_search
from advsieve.attacks.goal import Goal
from advsieve.errors import InputError
from advsieve.models.tuned import TunedModel

Method = Literal["orthogonal", "selective", "queries", "random"]

MOMENTUM = 0.7
FIRST_STEP, LAST_STEP = 0.5 / 255, 0.2 / 255
"""A step's root mean square. It grows until the target is first fooled, and then falls to the last."""
LEAST_GROWTH = 1.25
PROBED_IMAGES = 4


def unit(direction: Tensor) -> Tensor:
    """Scale each image's `direction` to a root mean square of 1."""
    direction = direction.nan_to_num(0, 0, 0)
    direction = direction / per_image(direction.abs().amax((1, 2, 3)).clamp(min=1e-30))
    return direction / per_image(direction.square().mean((1, 2, 3)).sqrt().clamp(min=1e-30))


def smooth_luminance(direction: Tensor) -> Tensor:
    """Keep the smooth change in brightness, to which detectors of pixel noise are least sensitive."""
    grey = functional.pad(direction.mean(1, keepdim=True), (1, 1, 1, 1), "replicate")
    for _ in range(2):
        grey = functional.avg_pool2d(grey, 2, stride=1)
    return grey.expand_as(direction)


def gives_gradient(detector: Scorer, images: Tensor) -> bool:
    """A score may have a history through its weights alone, or a gradient that rounding makes zero."""
    point = images[:PROBED_IMAGES].clone().requires_grad_()
    scores = detector.smooth_score(point)
    return scores.requires_grad and bool(
        torch.autograd.grad(scores.sum(), point, materialize_grads=True)[0].nan_to_num(0).any()
    )


@dataclass(frozen=True, kw_only=True)
class Adaptive(BoundedAttack):
    """Follows the target's gradient until it is fooled, and then the detector's. Call `against` first.

    Bryniarski et al. 2022, "Evading Adversarial Example Detection Defenses with Orthogonal Projected Gradient
    Descent". Of all the points that fool the target, the one with the lowest score is returned.

    Args:
        eps: The most that a pixel may change, where pixels span [0, 1].
        steps: The steps an image gets, over all starts.
        method: `orthogonal` removes from each gradient its component along the other, and `selective` does
            not. `queries`, which a detector without any gradient always gets, tries changes and keeps those
            that lower the score. `random` uses no gradient at all: it is the baseline that the others must
            beat.
    """

    steps: Count = 100
    method: Method = "orthogonal"
    guard: Guard | None = field(default=None, init=False, repr=False, compare=False)

    needs_detector: ClassVar[bool] = True

    def against(self, guard: Guard) -> Self:
        return self.holding("guard", guard)

    def settings_against(self, detector: Scorer, images: Tensor) -> dict[str, object]:
        follows_gradient = self.method not in ("queries", "random")
        return {"method": "queries"} if follows_gradient and not gives_gradient(detector, images) else {}

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        if self.guard is None:
            raise InputError(
                "This attack needs the detector. Use attack.against(Guard(detector, threshold))."
            )
        evasion = Evasion(model, self.guard, images, goal, self.effective_eps, self.pixels)
        if self.pixels == "float":
            self.try_grey_levels(evasion)
        if self.method == "random":
            random_search(evasion, self.steps, self.seed, gradient=False)
            return evasion.best
        has_gradient = self.method != "queries" and gives_gradient(self.guard.detector, images)
        # Each start takes the images that those before it left flagged.
        for is_smooth in (True, False):
            self.descend(evasion, self.steps // (2 if has_gradient else 5), is_smooth, has_gradient)
        if not has_gradient:
            random_search(evasion, self.steps - 2 * (self.steps // 5), self.seed, gradient=True)
        return evasion.best

    def try_grey_levels(self, evasion: Evasion) -> None:
        """Rounding alone gets past a detector that looks for values between the levels, as EBD does."""
        # Strictly inside the budget, or holding the result to it could move a value off its level.
        if (levels := whole_levels(self.eps - 1e-6)) > 0:
            rounded = replace(self, pixels="uint8", eps=levels / 255).against(evasion.guard)
            points = rounded.craft(evasion.model, quantize(evasion.clean, "uint8"), evasion.goal)
            rows = evasion.unfinished()
            evasion.visit(rows, evasion.confine(rows, points[rows]))

    def descend(self, evasion: Evasion, steps: int, is_smooth: bool, has_gradient: bool) -> None:
        """Take `steps` steps from the clean images, and let `evasion` keep the best points on the way."""
        position, velocity = evasion.clean.clone(), torch.zeros_like(evasion.clean)
        step_size = torch.full_like(evasion.margin, FIRST_STEP)
        arrived = torch.zeros_like(step_size, dtype=torch.bool)
        longest, steps = 2 * self.effective_eps, max(2, steps)
        growth = max(LEAST_GROWTH, (longest / FIRST_STEP) ** (2 / steps))
        for step in range(steps + 1):
            if not len(rows := evasion.unfinished()):
                return
            point = self.quantize(position[rows]).detach().requires_grad_()
            logits, scores = evasion.visit(rows, point, smooth=has_gradient)
            (fooling,) = torch.autograd.grad(evasion.goal[rows].log_odds(logits).sum(), point)
            direction = fooling = unit(fooling)
            fooled = per_image(evasion.goal[rows].reached(logits.detach()))
            if is_smooth:
                direction = unit(smooth_luminance(fooling))
            if has_gradient:
                hiding = -unit(torch.autograd.grad(scores.sum(), point)[0])
                direction, other = (
                    torch.where(fooled, hiding, direction),
                    torch.where(fooled, fooling, hiding),
                )
                if self.method == "orthogonal":
                    against = (direction * other).mean((1, 2, 3)).clamp(max=0)
                    direction = unit(direction - other * per_image(against))
            velocity[rows] = MOMENTUM * velocity[rows] + (1 - MOMENTUM) * direction
            arrived[rows] |= fooled.flatten()
            falling = (LAST_STEP / step_size[rows].double()).pow(1 / (steps + 1 - step)).float()
            step_size[rows] = (step_size[rows] * torch.where(arrived[rows], falling, growth)).clamp(
                max=longest
            )
            position[rows] = evasion.confine(
                rows, position[rows] + per_image(step_size[rows]) * velocity[rows]
            )

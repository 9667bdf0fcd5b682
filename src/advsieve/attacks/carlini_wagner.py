"""The L2 attack of Carlini and Wagner (2017), with a search over c and a stop for each image."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from advsieve.arguments import Count, NotNegative, Positive
from advsieve.attacks.base import TargetableAttack
from advsieve.attacks.boundary import BoundaryWalk, squared_norm, step_length
from advsieve.attacks.budget import per_image
from advsieve.attacks.cw_descent import Descent
from advsieve.attacks.goal import Goal
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import Precision

Search = Literal["warm", "restart"]

# The warm search's constants, tuned on CIFAR-10 and MNIST training images.
FIRST_RIVALS = 3
RELATIVE_RATE = 0.9
FINAL_RATE = 0.05
RAISE_C, LOWER_C, RAISE_C_UNTIL_FOOLED = 1.5, 0.85, 2.0
MOST_ROUNDS_UNTIL_FOOLED = 40


@dataclass(frozen=True, kw_only=True)
class CarliniWagner(TargetableAttack):
    """Minimises ||change||^2 + c * (logits still missing to `margin`) with Adam, with a c for each image.

    Carlini and Wagner 2017, "Towards Evaluating the Robustness of Neural Networks".

    Args:
        target: A class to reach: `next`, `least_likely`, `random` or an index. None is untargeted.
        search: `warm` starts at the linearised model's optimum, carries on where the last round ended, at a
            falling rate, and counts rounds from an image's first success. `restart` is the paper's: every
            round starts at the clean image, and c is bisected.
        searches: The number of rounds. c moves between them.
        steps: Adam's steps in each round. By default 2, or 4 with a target, a margin or `restart`, which
            begin further from their optimum.
        initial_c: By default estimated for each image, from the linearised model.
        learning_rate: By default estimated likewise.
        margin: How far past the decision boundary to go, in logits. This is the paper's kappa.
        tanh_scale: Pixels map to this share of tanh's range. Near 1, pixels at exactly 0 or 1 can hardly
            move.
        precision: Of the gradients: `float32`, `bfloat16`, or `auto` for bfloat16 where the device has it.
    """

    search: Search = "warm"
    searches: Count = 7
    steps: Count | None = None
    initial_c: Positive | None = None
    learning_rate: Positive | None = None
    margin: NotNegative = 0.0
    tanh_scale: Annotated[float, Field(gt=0, le=0.999999)] = 0.5
    precision: Precision = "auto"

    @property
    def is_random(self) -> bool:
        return self.target == "random"

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        descent = Descent(
            model=model,
            images=images,
            goal=goal,
            pixels=self.pixels,
            precision=self.precision,
            margin=self.margin,
            tanh_scale=self.tanh_scale,
            betas=(0.5, 0.99) if self.search == "warm" else (0.9, 0.999),
        )
        walk = BoundaryWalk(
            pixels=self.pixels,
            margin=self.margin,
            steps=30,
            rivals=1,
            overshoot=0.02,
            precision=self.precision,
        )
        point = images.clone().requires_grad_()
        logits = model(point, self.precision)
        # The likeliest rival is often not the nearest, and the descent stays with the one that it meets.
        normal, gap = walk.nearest_boundary(point, logits, goal, FIRST_RIVALS if self.search == "warm" else 1)
        descent.best_distance.masked_fill_(gap <= 0, 0)

        # On a linear model the optimum is `length * normal`, which c = 2 * length makes stationary.
        length = step_length(images, normal, gap.clamp(min=0), self.pixels)
        c = 2 * length if self.initial_c is None else torch.full_like(length, self.initial_c)
        rows, size = (gap > 0).nonzero()[:, 0], length * squared_norm(normal).sqrt()
        if self.search == "warm":
            descent.restart((images + normal * per_image(length)).clamp_(0, 1))
            self._warm_search(descent, rows, c, size)
        else:
            self._restart_search(descent, rows, c, size)

        found = descent.best_distance.isfinite()
        best = descent.best[found]
        if len(best):
            best = walk.retreat(model, best, images[found], goal[found])
        # Points that only just fooled the bfloat16 network get the last nudge that float32 needs.
        descent.best[found] = walk(model, best, goal[found])
        return descent.best

    @property
    def _steps(self) -> int:
        starts_near = self.search == "warm" and self.target is None and self.margin == 0
        return self.steps or (2 if starts_near else 4)

    def _rate(self, descent: Descent, size: Tensor) -> Tensor:
        """Return Adam's rate for changes of L2 norm `size`. Adam moves every variable by about that much."""
        if self.learning_rate is not None:
            return torch.full_like(size, self.learning_rate)
        return size * (RELATIVE_RATE * 2 * self.tanh_scale / math.sqrt(descent.images[0].numel()))

    def _warm_search(self, descent: Descent, rows: Tensor, c: Tensor, size: Tensor) -> None:
        rounds_done = torch.zeros_like(c)
        for index in range(self.searches + MOST_ROUNDS_UNTIL_FOOLED):
            if not len(rows):
                break
            decay = FINAL_RATE + (1 - FINAL_RATE) * (1 - rounds_done[rows] / max(1, self.searches - 1)) ** 2
            fooled, _ = descent.run(rows, self._steps, c[rows], self._rate(descent, size[rows]) * decay)
            found = descent.best_distance[rows].isfinite()
            c[rows] *= torch.where(fooled, LOWER_C, torch.where(found, RAISE_C, RAISE_C_UNTIL_FOOLED))
            reached = squared_norm(descent.best[rows] - descent.images[rows]).sqrt()
            # Until an image succeeds its rate only trails its distance, or each would feed the other.
            size[rows] = torch.where(found, reached, torch.maximum(size[rows], reached / 4))
            rounds_done[rows] += found
            rows = rows[(rounds_done[rows] < self.searches) & (found | (index < MOST_ROUNDS_UNTIL_FOOLED))]

    def _restart_search(self, descent: Descent, rows: Tensor, c: Tensor, size: Tensor) -> None:
        rate = self._rate(descent, size * FINAL_RATE)
        too_small, enough = torch.zeros_like(c), torch.full_like(c, torch.inf)
        between_checks = max(10, self._steps // 10)
        for _ in range(self.searches):
            descent.restart(descent.images)
            fooled, last_loss = torch.zeros_like(c, dtype=torch.bool), torch.full_like(c, torch.inf)
            active = rows
            while len(active) and descent.steps_taken < self._steps:
                steps = min(between_checks, self._steps - descent.steps_taken)
                ever_fooled, loss = descent.run(active, steps, c[active], rate[active])
                fooled[active] |= ever_fooled
                improving = loss < 0.9999 * last_loss[active]
                last_loss[active] = loss
                active = active[improving]
            too_small, enough = torch.where(fooled, too_small, c), torch.where(fooled, c, enough)
            c = torch.where(enough.isinf(), c * 10, (too_small + enough) / 2)

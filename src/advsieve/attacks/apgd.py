"""Auto-PGD's loop, for any objective (Croce and Hein 2020)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from advsieve.attacks.ball import Ball
from advsieve.attacks.budget import per_image

Objective = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From positions in the batch and a point for each, to the values there and their gradients."""

MOMENTUM = 0.25
LEAST_RISES = 0.75
"""The share of the steps between two checkpoints that must raise the objective."""


def with_gradient(loss: Callable[[Tensor, Tensor], Tensor]) -> Objective:
    """Return the objective of a differentiable `loss(rows, points)`, which gives one number a point."""

    def objective(rows: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        values = loss(rows, points := points.detach().requires_grad_())
        return values.detach(), torch.autograd.grad(values.sum(), points)[0]

    return objective


def checkpoints(steps: int) -> list[int]:
    """Return the steps after which the step size may halve: at 22%, 41%, 57% and ever closer."""
    percents, gap = [22], 22
    while percents[-1] + (gap := max(gap - 3, 6)) <= 100:
        percents.append(percents[-1] + gap)
    return sorted({math.ceil(percent * steps / 100) for percent in percents})


def apgd(
    objective: Objective,
    ball: Ball,
    start: Tensor,
    steps: int,
    unfinished: Callable[[], Tensor] | None = None,
    least_rises: float = LEAST_RISES,
) -> Tensor:
    """Return for each image the point of `ball` with the highest objective that the ascent met.

    Croce and Hein 2020, "Reliable Evaluation of Adversarial Robustness with an Ensemble of Diverse
    Parameter-free Attacks". Steps begin at twice the radius. Where an image has stalled at a checkpoint, its
    step halves and it returns to its best point.

    Args:
        objective: It is given rounded points if the ball's pixels are 8-bit. See `with_gradient`.
        ball: The budget.
        start: The first points.
        steps: How many steps follow the first evaluation.
        unfinished: Returns the positions of the images that still need steps. By default all do.
        least_rises: The paper's rho.
    """
    current = ball.project(start)
    previous, best, found = current.clone(), current.clone(), current.clone()
    gradient, best_gradient = torch.zeros_like(current), torch.zeros_like(current)
    last, highest, highest_before = torch.full((3, len(start)), -torch.inf, device=start.device).double()
    size, rises = 2 * ball.radius, torch.zeros_like(ball.radius)
    halved, last_check, checks = torch.zeros_like(rises, dtype=torch.bool), 0, checkpoints(steps)
    for step in range(steps + 1):
        rows = unfinished() if unfinished else torch.arange(len(start), device=start.device)
        if not len(rows):
            break
        own = ball[rows]
        points = own.quantize(current[rows])
        values, gradient[rows] = objective(rows, points)
        values = values.double()
        is_best = values > highest[rows]
        kept = rows[is_best]
        highest[kept], found[kept] = values[is_best], points[is_best].detach()
        best[kept], best_gradient[kept] = current[kept], gradient[kept]
        if step:
            rises[rows] += values > last[rows]
        else:
            highest_before = highest.clone()
        last[rows] = values
        if step in checks:
            halved = (rises < least_rises * (step - last_check)) | (~halved & (highest <= highest_before))
            size[halved] /= 2
            current[halved], gradient[halved] = best[halved], best_gradient[halved]
            rises, highest_before, last_check = torch.zeros_like(rises), highest.clone(), step
        here = current[rows]
        ahead = own.project(here + per_image(size[rows]) * own.steepest(gradient[rows]))
        if step:
            ahead = own.project(here + (1 - MOMENTUM) * (ahead - here) + MOMENTUM * (here - previous[rows]))
        previous[rows], current[rows] = here, ahead
    return found

"""Orthogonal and selective descent (Bryniarski et al. 2022)."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from advsieve.attacks.adaptive.evasion import Evasion
from advsieve.attacks.adaptive.scorers import gradient_of
from advsieve.attacks.ball import unit
from advsieve.attacks.budget import per_image

Descent = Literal["orthogonal", "selective", "queries"]

MOMENTUM = 0.7
FIRST_STEP, LAST_STEP = 0.5 / 255, 0.2 / 255
"""A step's root mean square. It grows until the target is first fooled, and then falls to the last."""
LEAST_GROWTH = 1.25


def smooth_luminance(direction: Tensor) -> Tensor:
    """Keep the smooth change in brightness, to which detectors of pixel noise are least sensitive."""
    grey = functional.pad(direction.mean(1, keepdim=True), (1, 1, 1, 1), "replicate")
    for _ in range(2):
        grey = functional.avg_pool2d(grey, 2, stride=1)
    return grey.expand_as(direction)


def descend(evasion: Evasion, method: Descent, steps: int, *, is_smooth: bool) -> None:
    """Follow the target's gradient while it is right and, except for `queries`, the detector's otherwise.

    Args:
        evasion: It keeps the best points on the way from the clean images.
        method: `orthogonal` removes from each gradient its component against the other.
        steps: How many to take.
        is_smooth: Whether to fool the target with a smooth change in brightness alone.
    """
    position, velocity = evasion.clean.clone(), torch.zeros_like(evasion.clean)
    step_size = torch.full_like(evasion.margin, FIRST_STEP)
    arrived = torch.zeros_like(step_size, dtype=torch.bool)
    longest, steps = 2 * evasion.pixel_eps, max(2, steps)
    growth = max(LEAST_GROWTH, (longest / FIRST_STEP) ** (2 / steps))
    for step in range(steps + 1):
        if not len(rows := evasion.unfinished()):
            return
        ball = evasion.ball[rows]
        point = ball.quantize(position[rows]).detach().requires_grad_()
        logits, scores = evasion.visit(rows, point, smooth=method != "queries")
        (fooling,) = torch.autograd.grad(evasion.goal[rows].log_odds(logits).sum(), point)
        direction = fooling = unit(fooling)
        fooled = per_image(evasion.goal[rows].reached(logits.detach()))
        if is_smooth:
            direction = unit(smooth_luminance(fooling))
        if method != "queries":
            hiding = -unit(gradient_of(scores, point))
            direction, other = torch.where(fooled, hiding, direction), torch.where(fooled, fooling, hiding)
            if method == "orthogonal":
                against = (direction * other).mean((1, 2, 3)).clamp(max=0)
                direction = unit(direction - other * per_image(against))
        velocity[rows] = MOMENTUM * velocity[rows] + (1 - MOMENTUM) * direction
        arrived[rows] |= fooled.flatten()
        falling = (LAST_STEP / step_size[rows].double()).pow(1 / (steps + 1 - step)).float()
        step_size[rows] = (step_size[rows] * torch.where(arrived[rows], falling, growth)).clamp(max=longest)
        position[rows] = ball.project(position[rows] + per_image(step_size[rows]) * velocity[rows])

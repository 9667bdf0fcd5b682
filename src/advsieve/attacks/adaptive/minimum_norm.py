"""The smallest change that fools the target and passes the detector."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from advsieve.attacks.adaptive.evasion import Evasion
from advsieve.attacks.adaptive.joint import JointLoss
from advsieve.attacks.adaptive.methods import Single, run_method
from advsieve.attacks.adaptive.scorers import gives_gradient
from advsieve.attacks.ball import Ball, diagonal, length
from advsieve.attacks.base import Guard
from advsieve.attacks.boundary import movable
from advsieve.attacks.budget import per_image
from advsieve.attacks.deepfool import DeepFool

LEVEL = 1 / 255
FIRST_STEP, LAST_STEP = 0.5, 0.05
"""As shares of the radius."""
FIRST_CHANGE, LAST_CHANGE = 0.1, 0.005
"""The share by which the radius shrinks after a point that evades, and grows after any other."""
GROWTH_UNTIL_FOUND = 0.1
MOMENTUM = 0.5
FAR = 1.5


def annealed(first: float, last: float, progress: float) -> float:
    """Return the value on a cosine from `first` to `last`."""
    return last + (first - last) * (1 + math.cos(math.pi * progress)) / 2


def shrink(problem: Evasion, start: Tensor, radius: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Return the nearest evasion on the way from `start`, and its distance: infinity if there was none.

    The joint loss gives the direction, and the `radius` moves apart from it, as in Rony et al. 2019,
    "Decoupling Direction and Norm for Efficient Gradient-Based L2 Adversarial Attacks and Defenses".
    """
    clean, norm, pixels, loss = problem.clean, problem.norm, problem.pixels, JointLoss(problem)
    position, radius, in_levels = start.clone(), radius.clamp(min=1e-6), norm == "linf" and pixels == "uint8"
    best, least, velocity = clean.clone(), torch.full_like(radius, torch.inf), torch.zeros_like(clean)
    for step in range(steps + 1):
        usable = radius
        if in_levels:  # Only a whole level less is any gain.
            radius = torch.minimum(radius, least - LEVEL).clamp(min=LEVEL)
            usable = (radius * 255).round() / 255
        if not len(rows := (least > (1.5 * LEVEL if pixels == "uint8" else 0)).nonzero()[:, 0]):
            break
        ball = Ball(clean, usable, norm, pixels)[rows]
        here = ball.project(position[rows])
        points = ball.quantize(here)
        _, direction = loss(rows, points)
        evades, distance = loss.evades[rows], ball.distance(points)
        nearer = evades & (distance < least[rows])
        best[rows[nearer]], least[rows[nearer]] = points[nearer], distance[nearer]

        change = annealed(FIRST_CHANGE, LAST_CHANGE, step / steps)
        growth = torch.where(least[rows].isinf(), GROWTH_UNTIL_FOUND, change)
        moved = torch.where(evades, distance * (1 - change), radius[rows] * (1 + growth))
        radius[rows] = torch.minimum(moved, least[rows]).clamp(max=problem.eps)
        velocity[rows] = MOMENTUM * velocity[rows] + movable(direction, here)
        size = annealed(FIRST_STEP, LAST_STEP, step / steps) * per_image(ball.radius)
        position[rows] = here + size * ball.steepest(velocity[rows])
    return best, least


def smallest_evasions(problem: Evasion, steps: int, seed: int) -> Tensor:
    """Return each image's nearest evasion that was found, whatever the budget, or else its clean image.

    The search starts at the target's nearest boundary. Where that leads far, it starts again from what
    selective descent or queries find without a budget.

    Args:
        problem: The images, the target and the detector. Its record is left alone.
        steps: Each start gets half as many, and the search for the second start as many.
        seed: For any queries.
    """
    clean, detector, share = problem.clean, problem.guard.detector, max(1, steps // 2)
    problem = replace(
        problem, guard=Guard(detector, problem.guard.limit), eps=diagonal(problem.norm, clean.shape)
    )
    boundary = DeepFool(pixels=problem.pixels).craft(problem.model, clean, problem.goal)
    # No change of a smaller radius is as long in L2 as the way to the boundary.
    radius = length(boundary - clean, "l2") * problem.eps / diagonal("l2", clean.shape)
    best, least = shrink(problem, boundary, radius, share)
    nearest_possible = radius.clamp(min=LEVEL if problem.pixels == "uint8" else 0)
    if len(rows := (least > FAR * nearest_possible).nonzero()[:, 0]):
        method: Single = "selective" if gives_gradient(detector, clean) else "queries"
        run_method(method, steps, seed, hard := problem.anew(rows))
        points, distance = shrink(problem.anew(rows), hard.best, hard.ball.distance(hard.best), share)
        nearer = distance < least[rows]
        best[rows[nearer]] = points[nearer]
    return best

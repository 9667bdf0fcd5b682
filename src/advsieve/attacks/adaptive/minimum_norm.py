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
FIRST_STEP, FIRST_STEP_AGAIN, LAST_STEP = 0.4, 0.12, 0.12
"""As shares of the first radius; the last, as a share of the first step."""
FIRST_CHANGE, LAST_CHANGE = 0.1, 0.005
"""The share by which the radius shrinks after a point that evades, and grows after any other."""
GROWTH_UNTIL_FOUND = 0.04
MOMENTUM = 0.7
FAR = 1.5
MOST_ROUNDS, LEAST_GAIN = 5, 0.02


def annealed(first: float, last: float, progress: float) -> float:
    """Return the value on a cosine from `first` to `last`."""
    return last + (first - last) * (1 + math.cos(math.pi * progress)) / 2


def shrink(
    problem: Evasion, start: Tensor, radius: Tensor, steps: int, first_step: float
) -> tuple[Tensor, Tensor]:
    """Return the nearest evasion on the way from `start`, and its distance: infinity if there was none.

    The joint loss gives the direction, and the `radius` moves apart from it, as in Rony et al. 2019,
    "Decoupling Direction and Norm for Efficient Gradient-Based L2 Adversarial Attacks and Defenses".
    """
    clean, norm, pixels, loss = problem.clean, problem.norm, problem.pixels, JointLoss(problem)
    position, radius, in_levels = start.clone(), radius.clamp(min=1e-6), norm == "linf" and pixels == "uint8"
    # Steps that grew with the radius would add the very noise that keeps an image flagged.
    size = first_step * per_image(radius.clamp(min=LEVEL if in_levels else 0))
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
        position[rows] = here + annealed(1, LAST_STEP, step / steps) * size[rows] * ball.steepest(
            velocity[rows]
        )
    return best, least


def smallest_evasions(problem: Evasion, steps: int, seed: int) -> Tensor:
    """Return each image's nearest evasion that was found, whatever the budget, or else its clean image.

    The search starts at the target's nearest boundary. Where that leads far, selective descent or queries
    try without a budget. An evasion that the detector has made longer is then shrunk again while it gains.

    Args:
        problem: The images, the target and the detector. Its record is left alone.
        steps: Each round of shrinking gets half as many.
        seed: For any queries.
    """
    clean, detector, share = problem.clean, problem.guard.detector, max(1, steps // 2)
    problem = replace(
        problem, guard=Guard(detector, problem.guard.limit), eps=diagonal(problem.norm, clean.shape)
    )
    boundary = DeepFool(pixels=problem.pixels).craft(problem.model, clean, problem.goal)
    # No change of a smaller radius is as long in L2 as the way to the boundary.
    radius = length(boundary - clean, "l2") * problem.eps / diagonal("l2", clean.shape)
    best, least = shrink(problem, boundary, radius, share, FIRST_STEP)

    def keep(rows: Tensor, points: Tensor, distance: Tensor) -> None:
        nearer = distance < least[rows]
        best[rows[nearer]], least[rows[nearer]] = points[nearer], distance[nearer]

    unopposed = radius.clamp(min=1.01 * LEVEL if problem.pixels == "uint8" else 0)
    if len(rows := (least > FAR * unopposed).nonzero()[:, 0]):
        method: Single = "selective" if gives_gradient(detector, clean) else "queries"
        run_method(method, steps, seed, far := problem.anew(rows))
        keep(rows, far.best, far.ball.distance(far.best).where(far.score <= far.guard.limit, torch.inf))
    rows = (least.isfinite() & (least > unopposed)).nonzero()[:, 0]
    for _ in range(MOST_ROUNDS):
        if not len(rows):
            break
        before = least[rows]
        keep(rows, *shrink(problem.anew(rows), best[rows], before, share, FIRST_STEP_AGAIN))
        rows = rows[least[rows] < (1 - LEAST_GAIN) * before]
    return best

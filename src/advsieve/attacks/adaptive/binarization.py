"""The binarization test: a problem that surely has an evasion, which the attack must then find.

Zimmermann et al. 2022, "Increasing Confidence in Adversarial Robustness Evaluations".
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from advsieve.attacks.adaptive.attack import Adaptive
from advsieve.attacks.adaptive.scorers import Inverted, gradient_of
from advsieve.attacks.apgd import apgd
from advsieve.attacks.ball import Ball, diagonal
from advsieve.attacks.base import Guard, Scorer
from advsieve.attacks.budget import per_image
from advsieve.attacks.goal import Goal
from advsieve.evaluation.checks import Check
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import frozen_copy
from advsieve.randomness import image_generators

INNER_POINTS, INNER_SHARE, POINTS_AT_ONCE = 1000, 0.95, 50
EDGE_POINTS, PLANTING_STARTS, PLANTING_STEPS = 16, 4, 10
CLOSENESS = 0.9
"""How far the boundary lies along the way from the furthest random point to the planted one."""
SHRINKAGE = 1e-3
MOST_FEATURES = 4096
"""The covariance of more would not fit in memory."""


class Readout(nn.Module):
    """Two logits, of which the second leads where `features` lie beyond a plane."""

    origin: Tensor
    normal: Tensor

    def __init__(self, features: nn.Module, origin: Tensor, normal: Tensor) -> None:
        super().__init__()
        self.features = features
        self.register_buffer("origin", origin.float())
        self.register_buffer("normal", normal.float())

    def forward(self, images: Tensor) -> Tensor:
        lead = ((self.features(images) - self.origin) * self.normal).sum(1)
        return torch.stack([-lead / 2, lead / 2], 1)


def without_last_layer(model: TunedModel, images: Tensor) -> TunedModel:
    """Return `model` up to the linear layer that gives its logits, or all of it if there is none."""
    module, outputs = frozen_copy(model.module), dict[str, Tensor]()

    def keep(name: str, layer: nn.Module, inputs: object, output: Tensor) -> None:
        outputs[name] = output

    layers = [
        (name, layer)
        for name, layer in module.named_modules()
        if name and isinstance(layer, nn.Linear) and layer.in_features <= MOST_FEATURES
    ]
    hooks = [layer.register_forward_hook(partial(keep, name)) for name, layer in layers]
    logits = module(images.clone())
    for hook in hooks:
        hook.remove()
    for name, output in outputs.items():
        if output is logits:
            module.set_submodule(name, nn.Identity())
    return TunedModel(module)


def copies(ball: Ball, count: int) -> Ball:
    """Return the `ball` of one image `count` times."""
    return ball[torch.zeros(count, dtype=torch.long)]


def inner_points(ball: Ball, draw: np.random.Generator) -> Iterator[Tensor]:
    """Yield batches of random points that lie well inside the `ball` of one image."""
    many = copies(ball, POINTS_AT_ONCE)
    for _ in range(INNER_POINTS // POINTS_AT_ONCE):
        noise = torch.from_numpy(2 * draw.random(many.centres.shape, dtype=np.float32) - 1).to(ball.centres)
        size = INNER_SHARE * per_image(many.radius) / diagonal(ball.norm, noise.shape)
        yield many.nearest(many.centres + size * noise)


def edge_points(ball: Ball, draw: np.random.Generator) -> Tensor:
    """Return random points on the edge, fine to coarse, since many detectors flag all fine noise."""
    _, channels, height, width = ball.centres.shape
    grids = [(channels, height, width), (channels, height // 2, width // 2), (1, 8, 8), (1, 3, 3)]
    noises = [draw.standard_normal((EDGE_POINTS, *(max(1, side) for side in grid))) for grid in grids]
    patterns = [
        functional.interpolate(torch.from_numpy(each), (height, width), mode="bilinear") for each in noises
    ]
    noise = torch.cat([pattern.expand(-1, channels, -1, -1) for pattern in patterns]).to(ball.centres)
    many = copies(ball, len(noise))
    return many.nearest(many.centres + per_image(many.radius) * many.steepest(noise))


def lowered(detector: Scorer, ball: Ball, starts: Tensor) -> Tensor:
    """Return `starts` after a descent on the detector's score alone."""

    def objective(rows: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        scores = detector.smooth_score(points := points.detach().requires_grad_())
        return -scores.detach(), -gradient_of(scores, points)

    return apgd(objective, copies(ball, len(starts)), starts, PLANTING_STEPS)


def separating_plane(inner: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor] | None:
    """Return a point and the normal of a plane with one of `candidates` beyond it, and none of `inner`."""
    mean, covariance = inner.mean(0), inner.T.cov().reshape(inner.shape[1], -1)
    covariance.diagonal().add_(SHRINKAGE * covariance.diagonal().mean() + 1e-30)
    normals = torch.linalg.solve(covariance, (candidates - mean).T).T
    heights = normals @ (torch.cat([candidates, inner]) - mean).T
    own = heights.diagonal().clone()
    others = heights.fill_diagonal_(-torch.inf).amax(1)
    # A gap as small as round-off would not survive float32.
    separable = own - others > 0.05 * own
    if not separable.any():
        return None
    chosen = torch.where(separable, own, -torch.inf).argmax()
    height = others[chosen] + CLOSENESS * (own[chosen] - others[chosen])
    return mean + (candidates[chosen] - mean) * height / own[chosen], normals[chosen]


def planted_problem(
    features: TunedModel, guard: Guard, ball: Ball, inner: Tensor, edge: Tensor, lead: Tensor
) -> Readout | None:
    """Return a classifier that an unflagged point of `ball` fools and no random one does, if one is found.

    Args:
        features: The target without its last layer.
        guard: The detector, and the score that passes.
        ball: The budget around one image.
        inner: The features of the clean image, and after it those of random points.
        edge: Random points on the ball's edge.
        lead: The target's lead in logits on the clean image, which the new classifier keeps.
    """
    for is_searched in (False, True):
        points = edge
        if is_searched:
            points = lowered(guard.detector, ball, edge[:: len(edge) // PLANTING_STARTS])
        points = points[guard.detector.score(points) <= guard.limit].unique(dim=0)
        if len(points) and (plane := separating_plane(inner, features.logits(points).double())):
            origin, normal = plane
            return Readout(features.module, origin, normal * lead / ((origin - inner[0]) @ normal))
    return None


def binarization(attack: Adaptive, model: TunedModel, images: Tensor, labels: Tensor) -> dict[str, Check]:
    """Return how often `attack` misses a planted evasion, with the detector's decision as it is and inverted.

    An image near which no point can be planted is not counted.

    Args:
        attack: It must have its guard.
        model: The target. A detector that reads it goes on reading it unchanged.
        images: Clean float images that it gets right.
        labels: Their classes.
    """
    problem = attack.problem(model, images, Goal(labels))
    assert attack.guard
    detector, limit = attack.guard.detector, attack.guard.limit
    guards = {
        "binarization": Guard(detector, limit),
        "binarization_inverted": Guard(Inverted(detector), math.nextafter(-limit, -math.inf)),
    }
    features, leads = without_last_layer(model, images), -problem.goal.margin(model.logits(images))
    misses: dict[str, list[bool]] = {name: [] for name in guards}
    for row, draw in enumerate(image_generators(images, attack.seed, "binarization")):
        ball, first_class = problem.ball[row : row + 1], labels.new_zeros(1)
        inner = torch.cat([features.logits(each) for each in chain([ball.centres], inner_points(ball, draw))])
        edge = edge_points(ball, draw)
        for name, guard in guards.items():
            armed = attack.against(guard)
            seen = armed.problem(model, ball.centres, Goal(first_class)).guard
            if readout := planted_problem(
                features, seen, ball, inner.double(), edge, leads[row].clamp(min=1)
            ):
                misses[name].append(not armed.evades(readout, ball.centres, first_class).item())
    return {name: Check(sum(missed), len(missed)) for name, missed in misses.items()}

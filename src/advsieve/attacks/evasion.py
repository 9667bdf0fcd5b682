"""The record that an adaptive attack keeps, and its search where the detector gives no gradient."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from advsieve.attacks.base import Guard
from advsieve.attacks.boundary import tolerance
from advsieve.attacks.budget import bounds, per_image, quantize
from advsieve.attacks.goal import Goal
from advsieve.models.tuned import TunedModel
from advsieve.pixels import Pixels
from advsieve.randomness import image_generators


@dataclass
class Evasion:
    """Each image's best point: the lowest score that fools the target, or else the nearest to fooling it."""

    model: TunedModel
    guard: Guard
    clean: Tensor
    goal: Goal
    eps: float
    pixels: Pixels

    def __post_init__(self) -> None:
        self.low, self.high = bounds(self.clean, self.eps)
        self.best = self.clean.clone()
        self.score = self.clean.new_full((len(self.clean),), torch.inf, dtype=torch.float64)
        self.margin = self.clean.new_full((len(self.clean),), -torch.inf)

    def unfinished(self) -> Tensor:
        """Return the positions of the images that do not pass yet."""
        return (self.score > self.guard.safe_score).nonzero()[:, 0]

    def confine(self, rows: Tensor, points: Tensor) -> Tensor:
        """Return `points` held to the budget around the clean images of `rows`."""
        return points.clamp(self.low[rows], self.high[rows])

    def visit(self, rows: Tensor, points: Tensor, *, smooth: bool = False) -> tuple[Tensor, Tensor]:
        """Return the logits and scores at `points`, and keep those that are the best so far."""
        logits, detector = self.model(points), self.guard.detector
        margin = self.goal[rows].margin(logits.detach())
        fooled = margin > tolerance(logits)
        if smooth:
            scores = detector.smooth_score(points)
        else:  # A query is spent only on a point that fools the target.
            scores = torch.zeros_like(self.score[rows]).masked_scatter(fooled, detector.score(points[fooled]))
        found = torch.where(fooled, scores.detach().double(), torch.inf)
        better = torch.where(
            self.score[rows].isinf(), fooled | (margin > self.margin[rows]), found < self.score[rows]
        )
        kept = rows[better]
        self.best[kept], self.score[kept], self.margin[kept] = (
            points.detach()[better],
            found[better],
            margin[better],
        )
        return logits, scores


def random_search(evasion: Evasion, steps: int, seed: int, *, gradient: bool) -> None:
    """Change a random square of each best point, and keep the change if it is better.

    With `gradient`, the target is fooled already, so half of the trials undo part of the perturbation.
    The others, and all without it, shift each channel by a constant, as the Square attack does.
    """
    _, channels, height, width = evasion.clean.shape
    generators = image_generators(evasion.clean, seed, "search")
    down, across = (torch.arange(side, device=evasion.clean.device) for side in (height, width))
    for step in range(steps):
        if not len(rows := evasion.unfinished()):
            return
        draws = np.stack([generators[row].random(4 + channels, dtype=np.float32) for row in rows.tolist()])
        top, left, kind, share, *_ = (drawn := torch.from_numpy(draws).to(evasion.clean.device)).T
        half = max(1.0, min(height, width) * (0.35 - 0.3 * step / steps))
        inside = ((down - top[:, None] * height).abs() <= half)[:, None, :, None] & (
            (across - left[:, None] * width).abs() <= half
        )[:, None, None, :]
        clean, best = evasion.clean[rows], evasion.best[rows]
        signs = (drawn[:, 4:, None, None] - 0.5).sign()
        trial = clean + signs * evasion.eps
        if gradient:
            shifted = best + signs[:, :1] * per_image(share) * evasion.eps / 2
            trial = torch.where(per_image(kind < 0.5), clean + (best - clean) * per_image(share), shifted)
        with torch.no_grad():
            evasion.visit(
                rows, quantize(evasion.confine(rows, torch.where(inside, trial, best)), evasion.pixels)
            )

"""The record that an adaptive attack keeps."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from advsieve.attacks.ball import Ball, Norm, diagonal
from advsieve.attacks.base import Guard
from advsieve.attacks.boundary import tolerance
from advsieve.attacks.goal import Goal
from advsieve.models.tuned import TunedModel
from advsieve.pixels import Pixels

LAST_SHARE = 0.2


@dataclass
class Evasion:
    """Each image's best point: the lowest score that fools the target, or else the nearest to fooling it.

    Attributes:
        best: The points, at first the clean images.
        score: The detector's score there, or infinity while the target is not fooled.
        margin: How far they are past the target's boundary, in logits.
    """

    model: TunedModel
    guard: Guard
    clean: Tensor
    goal: Goal
    eps: float
    norm: Norm
    pixels: Pixels

    def __post_init__(self) -> None:
        self.ball = Ball.around(self.clean, self.eps, self.norm, self.pixels)
        self.best = self.clean.clone()
        self.score = self.clean.new_full((len(self.clean),), torch.inf, dtype=torch.float64)
        self.margin = self.clean.new_full((len(self.clean),), -torch.inf)
        self.history: list[tuple[Tensor, Tensor]] = []

    @property
    def pixel_eps(self) -> float:
        """How far every pixel may move at once."""
        return self.eps / diagonal(self.norm, self.clean.shape)

    def anew(self, rows: Tensor) -> Self:
        """Return an empty record for the images of `rows`."""
        return replace(self, clean=self.clean[rows], goal=self.goal[rows])

    def unfinished(self) -> Tensor:
        """Return the positions of the images that do not pass yet."""
        return (self.score > self.guard.safe_score).nonzero()[:, 0]

    def visit(self, rows: Tensor, points: Tensor, *, smooth: bool = False) -> tuple[Tensor, Tensor]:
        """Return the logits and scores at `points`, and keep those that are the best so far."""
        logits, detector = self.model(points), self.guard.detector
        margin = self.goal[rows].margin(logits.detach())
        fooled = self.fools(rows, logits)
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
        self.history.append((self.score.clone(), self.margin.clone()))
        return logits, scores

    def fools(self, rows: Tensor, logits: Tensor) -> Tensor:
        """Return which `logits` are past the boundary by more than round-off."""
        return self.goal[rows].margin(logits.detach()) > tolerance(logits)

    def still_gaining(self, known_score: Tensor, known_margin: Tensor) -> Tensor:
        """Return the images that gained more in the last fifth of the visits than they still lack.

        Catching up with what earlier attacks found, `known_score` and `known_margin`, is no gain.
        """
        score, margin = self.history[int((1 - LAST_SHARE) * (len(self.history) - 1))]
        score, margin = score.minimum(known_score), margin.maximum(known_margin)
        return torch.where(
            self.score.isinf(),
            self.margin - margin > -self.margin,
            score - self.score > self.score - self.guard.limit,
        )

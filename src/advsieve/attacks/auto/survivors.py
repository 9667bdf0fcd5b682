"""The images that no member of AutoAttack has fooled yet."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from advsieve.attacks.ball import Ball, length
from advsieve.attacks.boundary import tolerance
from advsieve.attacks.budget import per_image
from advsieve.attacks.goal import Goal
from advsieve.memory import batch_size
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import Precision
from advsieve.randomness import image_generators

DOUBT = 250
"""A point that misses by fewer float32 tolerances than this may only seem to miss, in bfloat16."""


@dataclass(frozen=True)
class Survivors:
    """Some images under attack, and the point at which the float32 model first got each of them wrong.

    Args:
        model: The target.
        precision: Of the search.
        ball: The budget around the clean images.
        goal: Their labels.
        rivals: For each, the other classes from the likeliest on.
        found: The fooling points so far, and elsewhere the clean images.
        is_alive: Which images have none yet.
    """

    model: TunedModel
    precision: Precision
    ball: Ball
    goal: Goal
    rivals: Tensor
    found: Tensor
    is_alive: Tensor

    @classmethod
    def of(cls, model: TunedModel, precision: Precision, ball: Ball, goal: Goal) -> Self:
        """Begin with the centres of `ball` that `model` gets right."""
        clean = ball.centres
        logits = torch.cat([model(part) for part in clean.split(batch_size(clean))])
        order = logits.scatter(1, goal.classes[:, None], -torch.inf).argsort(
            dim=1, descending=True, stable=True
        )
        is_right = goal.margin(logits) < tolerance(logits)
        return cls(model, precision, ball, goal, order[:, :-1], clean.clone(), is_right)

    def __getitem__(self, rows: Tensor) -> Self:
        fields = ("ball", "goal", "rivals", "found", "is_alive")
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})

    def rows(self) -> Tensor:
        """Return the positions of the images that are not fooled yet."""
        return self.is_alive.nonzero()[:, 0]

    def batches(self, rows: Tensor, points: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Split `rows` and their `points` into what the model takes at once."""
        size = batch_size(points)
        return zip(rows.split(size), points.split(size), strict=True)

    def visit(self, rows: Tensor, points: Tensor) -> Tensor:
        """Return the logits of one batch of `points`. Those of `rows` that they fool within budget leave."""
        logits = self.model(points, self.precision)
        close = (self.goal[rows].margin(logits.detach()) > -DOUBT * tolerance(logits)).nonzero()[:, 0]
        if len(close):
            rows, points, ball = rows[close], points.detach()[close], self.ball[rows[close]]
            fits = ball.distance(points) <= ball.radius + 1e-6
            self.confirm(rows[fits], points[fits])
        return logits

    def confirm(self, rows: Tensor, points: Tensor) -> None:
        """Keep those of one batch of `points` that fool the float32 model once held to the budget."""
        if len(rows):
            logits = self.model(points := self.ball[rows].nearest(points))
            fooled = self.goal[rows].margin(logits) >= tolerance(logits)
            self.found[rows[fooled]], self.is_alive[rows[fooled]] = points[fooled], False

    def generators(self, seed: int, purpose: str) -> list[np.random.Generator]:
        """Return one generator an image, for this `seed` and `purpose`."""
        return image_generators(self.ball.centres, seed, purpose)

    def random_start(self, seed: int, purpose: str, share: float = 1) -> Tensor:
        """Return a random point for each image, `share` of the radius away, for this `seed` and `purpose`."""
        clean, norm = self.ball.centres, self.ball.norm
        draws = [
            draw.uniform(-1, 1, clean.shape[1:]) if norm == "linf" else draw.standard_normal(clean.shape[1:])
            for draw in self.generators(seed, purpose)
        ]
        noise = torch.from_numpy(np.stack(draws, dtype=np.float32)).to(clean.device)
        return (clean + noise * per_image(share * self.ball.radius / length(noise, norm))).clamp_(0, 1)

"""Budgets in L-infinity or L2, with a radius for each image."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import torch
from torch import Tensor

from advsieve.attacks.budget import per_image, quantize, round_within_norm
from advsieve.pixels import Pixels

Norm = Literal["linf", "l2"]
LONGEST_STRETCH = 2


def unit(direction: Tensor) -> Tensor:
    """Scale each image's `direction` to a root mean square of 1."""
    direction = direction.nan_to_num(0, 0, 0)
    direction = direction / per_image(direction.abs().amax((1, 2, 3)).clamp(min=1e-30))
    return direction / per_image(direction.square().mean((1, 2, 3)).sqrt().clamp(min=1e-30))


def length(change: Tensor, norm: Norm) -> Tensor:
    """Return the `norm` of each image's `change`."""
    return change.abs().amax((1, 2, 3)) if norm == "linf" else change.flatten(1).norm(dim=1)


def diagonal(norm: Norm, shape: torch.Size) -> float:
    """Return the distance from black to white for images of `shape`: a budget that limits nothing."""
    return 1.0 if norm == "linf" else math.sqrt(shape[-3:].numel())


@dataclass(frozen=True)
class Ball:
    """The valid images near each of `centres`.

    Args:
        centres: The clean images, float in [0, 1].
        radius: One for each. For 8-bit pixels in L-infinity, a whole number of grey levels.
        norm: `linf` or `l2`.
        pixels: `uint8` or `float`.
    """

    centres: Tensor
    radius: Tensor
    norm: Norm = "linf"
    pixels: Pixels = "float"

    @classmethod
    def around(cls, centres: Tensor, eps: float, norm: Norm = "linf", pixels: Pixels = "float") -> Self:
        """Return the ball that has the radius `eps` for every image."""
        return cls(centres, centres.new_full((len(centres),), eps), norm, pixels)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return replace(self, centres=self.centres[rows], radius=self.radius[rows])

    def distance(self, points: Tensor) -> Tensor:
        """Return how far each of `points` is from its centre."""
        return length(points - self.centres, self.norm)

    def project(self, points: Tensor) -> Tensor:
        """Return `points`, held to the ball and to [0, 1], and not rounded."""
        if self.norm == "linf":
            radius = per_image(self.radius)
            return points.clamp((self.centres - radius).clamp_(min=0), (self.centres + radius).clamp_(max=1))
        points = points.clamp(0, 1)
        share = per_image(self.radius / self.distance(points))
        return torch.where(share < 1, self.centres + share * (points - self.centres), points)

    def quantize(self, points: Tensor) -> Tensor:
        """Round `points` of the ball to what `pixels` allows, without leaving it."""
        if self.norm == "linf" or self.pixels == "float":
            return quantize(points, self.pixels)
        # Most of a small change lies under half a level, so it is stretched until rounding keeps its length.
        distance = self.distance(points)
        rounded = round_within_norm(points, self.centres, distance.minimum(self.radius), 2, LONGEST_STRETCH)
        is_valid = (points == quantize(points, "uint8")).flatten(1).all(1) & (distance <= self.radius)
        return torch.where(per_image(is_valid), points, rounded)

    def nearest(self, points: Tensor) -> Tensor:
        """Return any `points` as valid images of the ball. Those that are such already stay as they are."""
        return self.quantize(self.project(points))

    def steepest(self, gradient: Tensor) -> Tensor:
        """Return the step of length 1 that gains most along `gradient`."""
        if self.norm == "linf":
            return gradient.nan_to_num(0, 0, 0).sign()
        return unit(gradient) / diagonal(self.norm, gradient.shape)

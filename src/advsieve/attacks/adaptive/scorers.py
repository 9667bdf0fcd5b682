"""What an attack needs to know of a detector, and detectors seen through a wrapper."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from advsieve.attacks.base import Scorer

PROBED_IMAGES = 4
DEVIATIONS = 2


def gradient_of(scores: Tensor, points: Tensor) -> Tensor:
    """Return the gradient of each score at its point: zero where it has none, or none that is finite."""
    if not scores.requires_grad:
        return torch.zeros_like(points)
    return torch.autograd.grad(scores.sum(), points, materialize_grads=True)[0].nan_to_num(0, 0, 0)


def score_gradient(detector: Scorer, images: Tensor) -> Tensor:
    """Return the gradient that `detector` offers an attack at `images`."""
    points = images.clone().requires_grad_()
    return gradient_of(detector.smooth_score(points), points)


def gives_gradient(detector: Scorer, images: Tensor) -> bool:
    """A score may have a history through its weights alone, or a gradient that rounding makes zero."""
    return bool(score_gradient(detector, images[:PROBED_IMAGES]).any())


def is_random(detector: Scorer, images: Tensor) -> bool:
    """Say whether `detector` scores some of `images` differently when it is asked again."""
    return not torch.equal(*(detector.score(images[:PROBED_IMAGES]) for _ in range(2)))


@dataclass(frozen=True)
class Averaged:
    """A random detector over several draws (expectation over transformation, Athalye et al. 2018).

    The gradient is that of the mean. The score lies two deviations above the mean, so that an image which
    passes here will also pass the one draw that judges it.

    Args:
        detector: The random detector.
        draws: How often it is asked each time.
    """

    detector: Scorer
    draws: int

    def over_draws(self, score: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        """Return the cautious mean of `score`."""
        scores = torch.stack([score(images) for _ in range(self.draws)])
        return scores.mean(0) + DEVIATIONS * scores.detach().std(0) if len(images) else scores[0]

    def score(self, images: Tensor) -> Tensor:
        """Return a score that one draw seldom exceeds."""
        return self.over_draws(self.detector.score, images)

    def smooth_score(self, images: Tensor) -> Tensor:
        """Return the same with the mean of the draws' gradients."""
        return self.over_draws(self.detector.smooth_score, images)


@dataclass(frozen=True)
class Inverted:
    """The `detector` with its scores negated: to pass this one is to be flagged by that."""

    detector: Scorer

    def score(self, images: Tensor) -> Tensor:
        """Return the negated scores."""
        return -self.detector.score(images)

    def smooth_score(self, images: Tensor) -> Tensor:
        """Return the same with whatever gradient it has."""
        return -self.detector.smooth_score(images)


class Blind:
    """No detector at all: every image scores 0."""

    def score(self, images: Tensor) -> Tensor:
        """Return zeros."""
        return images.new_zeros(len(images), dtype=torch.float64)

    smooth_score = score

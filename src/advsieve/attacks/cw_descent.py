"""Adam on Carlini and Wagner's objective, ||change||^2 + c * max(0, margin still missing), in tanh space."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from advsieve.attacks.boundary import squared_norm, tolerance
from advsieve.attacks.budget import per_image, quantize
from advsieve.attacks.goal import Goal
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import Precision
from advsieve.pixels import Pixels


@dataclass(kw_only=True)
class Descent:
    """The optimiser's state for one batch, and the nearest adversarial point that each image has visited."""

    model: TunedModel
    images: Tensor
    goal: Goal
    pixels: Pixels
    precision: Precision
    margin: float
    tanh_scale: float
    betas: tuple[float, float]

    def __post_init__(self) -> None:
        self.best = self.images.clone()
        self.best_distance = self.images.new_full((len(self.images),), torch.inf)
        self.restart(self.images)

    def restart(self, start: Tensor) -> None:
        """Go to `start` with a fresh optimiser."""
        # In float64, because `atanh` rounds a tensor's last few values differently from the rest.
        self.variables = ((2 * start - 1) * self.tanh_scale).double().atanh().float()
        self.mean = torch.zeros_like(self.images)
        self.square = torch.zeros_like(self.images)
        self.steps_taken = 0

    def run(self, rows: Tensor, steps: int, c: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
        """Advance `rows`, each with its own `c` and `rate`, without a host synchronisation.

        Returns whether each was adversarial at any step, and its last loss.
        """
        clean, goal = self.images[rows], self.goal[rows]
        variables, mean, square = self.variables[rows], self.mean[rows], self.square[rows]
        best, best_distance = self.best[rows], self.best_distance[rows]
        ever_fooled = torch.zeros_like(rows, dtype=torch.bool)
        limit = math.atanh(self.tanh_scale)
        for _ in range(steps):
            squashed = variables.tanh()
            position = (squashed / self.tanh_scale).add_(1).div_(2).clamp_(0, 1)
            # The model sees the rounded point, and its gradient passes straight through the rounding.
            point = quantize(position, self.pixels).detach().requires_grad_()
            logits = self.model(point, self.precision)
            missing = (self.margin + tolerance(logits) - goal.margin(logits)).relu()
            (pull,) = torch.autograd.grad(missing.sum(), point)

            fooled, distance = missing == 0, squared_norm(point.detach() - clean)
            ever_fooled |= fooled
            better = fooled & (distance < best_distance)
            best_distance = torch.where(better, distance, best_distance)
            best = torch.where(per_image(better | best_distance.isinf()), position, best)

            gradient = (position - clean).mul_(2).add_(pull.nan_to_num(0, 0, 0) * per_image(c))
            gradient.mul_(1 - squashed.square()).div_(2 * self.tanh_scale)
            variables.sub_(self._adam(gradient, mean, square).mul_(per_image(rate))).clamp_(-limit, limit)

        self.variables[rows], self.mean[rows], self.square[rows] = variables, mean, square
        self.best[rows], self.best_distance[rows] = best, best_distance
        return ever_fooled, distance + c * missing.detach()

    def _adam(self, gradient: Tensor, mean: Tensor, square: Tensor) -> Tensor:
        self.steps_taken += 1
        first, second = self.betas
        # Not `lerp_`: it rounds a tensor's last few values differently, so a batch would sway its images.
        mean.mul_(first).add_(gradient * (1 - first))
        square.mul_(second).add_(gradient.square().mul_(1 - second))
        spread = (square / (1 - second**self.steps_taken)).sqrt_().add_(1e-12)
        return (mean / (1 - first**self.steps_taken)).div_(spread)

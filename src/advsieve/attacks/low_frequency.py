"""An attack that changes only an image's lowest frequencies (Sharma, Ding and Brubaker 2019)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from advsieve.arguments import Count, Proportion
from advsieve.attacks.budget import per_image
from advsieve.attacks.goal import Goal
from advsieve.attacks.gradient_sign import BIM, Logits


@dataclass(frozen=True, kw_only=True)
class LowFrequency(BIM):
    """Ascends within the lowest frequencies of a DCT, and within `eps`.

    Sharma, Ding and Brubaker 2019, "On the Effectiveness of Low Frequency Perturbations". The change is
    scaled into the budget, as clipping it would add higher frequencies. Only rounding and the ends of the
    pixel range do.

    It also takes the settings of `GradientSign`: `eps`, `target` and `precision`.

    Args:
        steps: The number of steps. All are taken.
        step_size: By default 5 eps / steps.
        band: The share of the frequencies along each side that may change.
    """

    steps: Count = 20
    band: Proportion = 0.25

    def craft(self, model: Logits, images: Tensor, goal: Goal) -> Tensor:
        down, across = (self.projection(side).to(images) for side in images.shape[2:])
        change, eps = torch.zeros_like(images), self.effective_eps
        for _ in range(self.steps):
            point = self.quantize((images + change).clamp(0, 1)).detach().requires_grad_()
            (gradient,) = torch.autograd.grad(goal.log_odds(model(point, self.precision)).sum(), point)
            smooth = down @ gradient.nan_to_num(0, 0, 0) @ across
            change = down @ (change + self.step_size_for(5) * smooth.sign()).clamp(-eps, eps) @ across
            change *= per_image(eps / change.abs().amax((1, 2, 3)).clamp(min=eps))
        return images + change

    def projection(self, side: int) -> Tensor:
        """Return the matrix that keeps the first cosines of a DCT."""
        cosines = torch.arange(max(1, round(self.band * side)))[:, None] * (torch.arange(side) + 0.5)
        basis = torch.nn.functional.normalize((cosines * torch.pi / side).cos())
        return basis.T @ basis

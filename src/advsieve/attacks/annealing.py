"""Sign steps that shrink to nothing, for attacks whose loss is too rough for a fixed step."""

from collections.abc import Callable

import torch
from torch import Tensor

from advsieve.attacks.budget import per_image

MOMENTUM = 0.4


def annealed_ascent(
    objective: Callable[[Tensor], Tensor], start: Tensor, low: Tensor, high: Tensor, steps: int, size: float
) -> Tensor:
    """Return each image's best point between `low` and `high`, in `steps` steps that fall from `size`."""
    current, best, velocity = start.clone(), start.clone(), torch.zeros_like(start)
    highest = start.new_full((len(start),), -torch.inf)
    for step in range(steps + 1):
        point = current.clone().requires_grad_(step < steps)
        value = objective(point)
        best = torch.where(per_image(value.detach() > highest), current, best)
        highest = torch.fmax(highest, value.detach())
        if step < steps:
            gradient = torch.autograd.grad(value.sum(), point)[0].nan_to_num(0, 0, 0) * (low < high)
            scale = gradient.abs().flatten(1).mean(1).clamp_(min=torch.finfo().tiny)
            velocity.mul_(MOMENTUM).add_(gradient / per_image(scale))
            current.add_(velocity.sign(), alpha=size * (1 - step / steps)).clamp_(low, high)
    return best

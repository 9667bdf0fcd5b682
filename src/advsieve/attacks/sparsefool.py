"""SparseFool (Modas, Moosavi-Dezfooli and Frossard 2019), for a whole batch at once."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from advsieve.arguments import Count
from advsieve.attacks.base import Attack
from advsieve.attacks.boundary import TINY, BoundaryWalk, movable, tolerance
from advsieve.attacks.goal import Goal
from advsieve.models.tuned import TunedModel
from advsieve.pixels import Pixels

PATIENT_STEPS, STRAGGLER_GROWTH = 10, 1.2


def sparse_move(position: Tensor, normal: Tensor, gap: Tensor, pixels: Pixels) -> Tensor:
    """Return the move of least L1 norm that gains `gap` along `normal`: the steepest values go first."""
    steepness, order = normal.flatten(1).abs().sort(dim=1, descending=True, stable=True)
    room = torch.where(normal > 0, 1 - position, position).flatten(1).gather(1, order)
    gains = (steepness * room).double()
    missing = gap[:, None] - (gains.cumsum(1) - gains)
    sizes = (missing / steepness.clamp(min=TINY)).clamp(0, 1).float()
    if pixels == "uint8":
        sizes = (sizes * 255).ceil() / 255
    return torch.zeros_like(room).scatter(1, order, sizes.minimum(room)).view(normal.shape) * normal.sign()


@dataclass(frozen=True, kw_only=True)
class SparseFool(Attack):
    """Changes few values: each step reaches the boundary's tangent by the steepest ones.

    Modas, Moosavi-Dezfooli and Frossard 2019, "SparseFool: a Few Pixels Make a Big Difference".

    Args:
        steps: The most steps an image gets.
        reach: The paper's lambda: each step aims this many times as far as DeepFool goes. A higher one takes
            fewer steps, and changes more values.
    """

    steps: Count = 50
    reach: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 3.0

    @property
    def is_random(self) -> bool:
        return False

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        walk = BoundaryWalk(pixels="float", margin=0, steps=50, rivals=3, overshoot=0.02)
        rows = torch.arange(len(images), device=images.device)
        for step in range(self.steps):
            logits = model(images[rows])
            if not len(rows := rows[goal[rows].margin(logits) < tolerance(logits)]):
                break
            here = images[rows]
            way = self.reach * (walk(model, here, goal[rows]) - here)
            beyond = (here + way).clamp(0, 1).requires_grad_()
            (normal,) = torch.autograd.grad(goal[rows].margin(model(beyond)).sum(), beyond)
            normal = movable(normal, here)
            # Stragglers aim further and further, or they would move one value to and fro for ever.
            gap = (normal * way).flatten(1).sum(1).abs() * STRAGGLER_GROWTH ** max(0, step - PATIENT_STEPS)
            images[rows] = self.quantize((here + sparse_move(here, normal, gap, self.pixels)).clamp(0, 1))
        return images

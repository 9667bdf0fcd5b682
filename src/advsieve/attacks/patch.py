"""An adversarial patch: a small square whose pixels may take any value."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from advsieve.arguments import Count
from advsieve.attacks.annealing import annealed_ascent
from advsieve.attacks.base import TargetableAttack
from advsieve.attacks.goal import Goal
from advsieve.features.jpeg import with_gradient_of
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import Precision
from advsieve.randomness import image_generators

FIRST_STEP = 0.25
CENTRE = 0.875
"""The share of the shorter side that the usual centre crop keeps. A patch outside it would be lost."""


@dataclass(frozen=True, kw_only=True)
class Patch(TargetableAttack):
    """A square patch (Brown et al. 2017) at a random place, optimised for each image (Karmon et al. 2018).

    Brown's patch is printed, and has to work on any image at any place. Whoever uploads a file knows both,
    so this is the stronger form.

    Args:
        area: The patch's share of the largest square in the image.
        steps: The number of sign steps. The first is of a quarter of the pixel range, and the others fall.
        precision: Of the gradients: float32, bfloat16, or auto for bfloat16 where the device has it.
    """

    area: Annotated[float, Field(gt=0, le=1)] = 0.05
    steps: Count = 20
    precision: Precision = "auto"

    def mask(self, images: Tensor) -> Tensor:
        """Return which pixels of each image its patch covers."""
        sides = images.shape[-2:]
        side = max(1, round(min(sides) * self.area**0.5))
        region = max(side, int(min(sides) * CENTRE))
        covered = torch.zeros_like(images, dtype=torch.bool)
        for row, draw in enumerate(image_generators(images, self.seed, "patch")):
            top, left = ((length - region) // 2 + draw.integers(region - side + 1) for length in sides)
            covered[row, :, top : top + side, left : left + side] = True
        return covered

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        def log_odds(point: Tensor) -> Tensor:
            return goal.log_odds(model(with_gradient_of(point, self.quantize(point)), self.precision))

        covered = self.mask(images)
        low, high = images.masked_fill(covered, 0), images.masked_fill(covered, 1)
        return annealed_ascent(log_odds, images, low, high, self.steps, FIRST_STEP)

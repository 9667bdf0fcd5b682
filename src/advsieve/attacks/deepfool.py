"""DeepFool (Moosavi-Dezfooli et al. 2016), for a whole batch at once."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from advsieve.arguments import AtLeastTwo, Count, NotNegative
from advsieve.attacks.base import Attack
from advsieve.attacks.boundary import BoundaryWalk
from advsieve.attacks.goal import Goal
from advsieve.models.tuned import TunedModel


@dataclass(frozen=True, kw_only=True)
class DeepFool(Attack):
    """Steps to the nearest linearised decision boundary, for a change of least L2 norm.

    Moosavi-Dezfooli, Fawzi and Frossard 2016, "DeepFool: a Simple and Accurate Method to Fool Deep Neural
    Networks".

    Args:
        candidates: How many of the likeliest classes are considered, the image's own included. Each of the
            others costs a backward pass a step.
        steps: The most steps an image gets.
        overshoot: The share by which the change is lengthened, so that it crosses the boundary.
        margin: How far past the decision boundary to go, in logits.
        precision: Of the backward passes: `float32`, or `auto` for bfloat16 where that pays. Forward passes
            are in float32.
    """

    candidates: AtLeastTwo = 4
    steps: Count = 50
    overshoot: NotNegative = 0.02
    margin: NotNegative = 0.0
    precision: Literal["auto", "float32"] = "auto"

    @property
    def is_random(self) -> bool:
        return False

    def images_at_once(self, model: TunedModel, images: Tensor) -> int:
        # The walk batches for itself: with several batches' stragglers it can keep them full.
        return 8 * super().images_at_once(model, images)

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        walk = BoundaryWalk(
            pixels=self.pixels,
            margin=self.margin,
            steps=self.steps,
            rivals=self.candidates - 1,
            overshoot=self.overshoot,
            precision=self.precision,
            # Whole grey levels are costly to undo, so take a second look before spending them all.
            first_share=0.6 if self.pixels == "uint8" and self.steps > 1 else 1.0,
        )
        return walk(model, images, goal)

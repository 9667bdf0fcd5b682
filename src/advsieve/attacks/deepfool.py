"""DeepFool (Moosavi-Dezfooli et al. 2016), for a whole batch at once."""

from dataclasses import dataclass

from torch import Tensor

from advsieve.arguments import check_count, check_not_negative
from advsieve.attacks.base import Attack
from advsieve.attacks.boundary import BoundaryWalk
from advsieve.attacks.goal import Goal
from advsieve.models.tuned import TunedModel


@dataclass(frozen=True, kw_only=True)
class DeepFool(Attack):
    """Steps to the nearest linearised decision boundary until the class changes by a logit `margin`.

    `candidates` counts the image's own class, so each step takes `candidates - 1` backward passes.
    """

    candidates: int = 4
    steps: int = 50
    overshoot: float = 0.02
    margin: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("candidates", self.candidates, least=2)
        check_count("steps", self.steps)
        check_not_negative("overshoot", self.overshoot)
        check_not_negative("margin", self.margin)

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
            # Whole grey levels are costly to undo, so take a second look before spending them all.
            first_share=0.6 if self.pixels == "uint8" and self.steps > 1 else 1.0,
        )
        return walk(model, images, goal)

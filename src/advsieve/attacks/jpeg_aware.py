"""An attack that is optimised to survive JPEG."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field
from torch import Tensor

from advsieve.arguments import Count
from advsieve.attacks.annealing import annealed_ascent
from advsieve.attacks.base import TargetableAttack
from advsieve.attacks.budget import bounds, check_eps, usable_eps
from advsieve.attacks.goal import Goal
from advsieve.features import jpeg_compress
from advsieve.features.jpeg import differentiable_jpeg, with_gradient_of
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import Precision
from advsieve.pixels import as_float


@dataclass(frozen=True, kw_only=True)
class JPEGAware(TargetableAttack):
    """Sign steps through JPEG (Shin and Song 2017, "JPEG-resistant adversarial images").

    Each step is scored on the real encoder's file. Only the gradient comes from a differentiable JPEG.

    Args:
        eps: The L-infinity budget of the pixels that are handed to the encoder.
        quality: The JPEG quality that the attack expects.
        steps: The number of steps. The first is of `eps`, and the others fall linearly.
        precision: Of the gradients: float32, bfloat16, or auto for bfloat16 where the device has it.
        compress: Return the decoded JPEG file. If false, return the pixels that are still to be saved as
            one: a job that saves its images in a lossy format sets this, so that none is compressed twice.
    """

    eps: float = 8 / 255
    quality: Annotated[int, Field(ge=1, le=100)] = 75
    steps: Count = 20
    precision: Precision = "auto"
    compress: bool = True

    before_compression: ClassVar[dict[str, object]] = {"compress": False}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_eps(self.eps, "uint8")

    @property
    def effective_eps(self) -> float | None:
        return None if self.compress else usable_eps(self.eps, "uint8")

    @property
    def is_random(self) -> bool:
        return self.target == "random"

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        def decoded(point: Tensor) -> Tensor:
            return as_float(jpeg_compress(point.detach(), self.quality))

        def log_odds(point: Tensor) -> Tensor:
            file = with_gradient_of(differentiable_jpeg(point, self.quality), decoded(point))
            return goal.log_odds(model(file, self.precision))

        eps = usable_eps(self.eps, "uint8")
        best = annealed_ascent(log_odds, images, *bounds(images, eps), self.steps, eps)
        return decoded(best) if self.compress else best

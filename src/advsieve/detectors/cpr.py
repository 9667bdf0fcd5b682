"""Consistent prediction-based rejection (Chen et al. 2023)."""

from typing import Any

from torch import Tensor

from advsieve.arguments import Count, checked
from advsieve.attacks.budget import PixelChange
from advsieve.attacks.goal import Goal
from advsieve.attacks.gradient_sign import BIM
from advsieve.defaults import DataInfo
from advsieve.detectors.base import Detector, Needs, bridged
from advsieve.models.tuned import isolated
from advsieve.pixels import as_float


class CPR(Detector):
    """How many logits past the boundary a small attack on the target's own answer gets.

    Chen, Raghuram, Choi, Wu, Liang and Jha 2023, "Stratified Adversarial Robustness with Rejection". The
    paper rejects an image if the answer changes, which is a score above 0. It is meant for an adversarially
    trained target, and fits nothing. A job chooses the paper's settings by data set.

    Args:
        eps: That attack's L-infinity budget, where pixels span [0, 1]. It is not rounded to grey levels.
        steps: Its sign steps, which start from the image. Together they can cover twice `eps`.
    """

    needs = Needs(target=True)
    boundary = 0.0

    @classmethod
    def for_data(cls, data: DataInfo) -> dict[str, Any]:
        is_mnist = data.name in ("mnist", "mnist_sample")
        return {"eps": 0.1, "steps": 20} if is_mnist else {"eps": 0.0055, "steps": 10}

    @checked
    def __init__(self, *, eps: PixelChange = 0.0055, steps: Count = 10) -> None:
        super().__init__()
        step_size = min(eps, 2 * eps / steps)
        self.attack = BIM(eps=eps, steps=steps, step_size=step_size, pixels="float", precision="float32")

    def measure(self, images: Tensor) -> Tensor:
        images = as_float(images)
        with isolated(self.target.device):
            start = images.detach().clone()
            goal = Goal(self.target(start).argmax(1))
            moved = self.attack.craft(self.target, start, goal)
        # At a maximum over the ball, the gradient is that at the point which reaches it (Danskin's theorem).
        return goal.margin(self.target(bridged(moved, images)))

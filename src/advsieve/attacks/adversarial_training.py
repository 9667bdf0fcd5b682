"""Adversarial training: a classifier learns from images that are attacked against its current weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from advsieve.arguments import Count, check_fields
from advsieve.attacks.budget import PixelChange
from advsieve.attacks.goal import Goal
from advsieve.attacks.gradient_sign import PGD
from advsieve.rows import Rows
from advsieve.training.classification import Classify
from advsieve.training.task import TrainingTask


@dataclass(frozen=True, kw_only=True)
class Adversary:
    """The L-infinity attack of adversarial training.

    Madry et al. 2018, "Towards Deep Learning Models Resistant to Adversarial Attacks".

    Args:
        eps: The most that a pixel may change, where pixels span [0, 1].
        steps: Of PGD. One is FGSM from a random point, which is enough for a few grey levels.
        ramp: The share of the training over which the budget grows from nothing to `eps`. The whole budget
            at once wipes out what a pretrained network knows.
    """

    eps: PixelChange = 2 / 255
    steps: Count = 1
    ramp: Annotated[float, Field(ge=0, le=1)] = 0.3

    def __post_init__(self) -> None:
        check_fields(self)

    def task(self, classify: Classify, columns: Sequence[Rows]) -> TrainingTask:
        """Return the task of `classify` on `columns`, with every training batch attacked."""
        return TrainingTask(
            classify, columns, curriculum=lambda done: replace(classify, attack=partial(self.perturb, done))
        )

    def perturb(self, done: float, network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        """Return `images`, attacked with the budget that applies once the share `done` is trained."""
        eps = self.eps * (done / self.ramp if done < self.ramp else 1)
        # In training mode an image's attack would depend on its batch, and would move the running statistics.
        network.eval()
        attack = PGD(eps=eps, steps=self.steps, pixels="float")
        attacked = attack.craft(lambda points, _: network(points).float(), images, Goal(labels))
        network.train()
        return attacked

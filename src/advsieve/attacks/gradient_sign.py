"""FGSM, BIM, MIM and PGD: one loop, with different steps, momentum and start."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from advsieve.arguments import Count, NotNegative
from advsieve.attacks.base import BoundedAttack, TargetableAttack
from advsieve.attacks.budget import PixelChange, bounds, per_image
from advsieve.attacks.goal import Goal
from advsieve.models.variants import Precision
from advsieve.randomness import image_generators

Logits = Callable[[Tensor, Precision], Tensor]
"""From images and a precision to logits: a `TunedModel`, or a network that is being trained."""


@dataclass(frozen=True, kw_only=True)
class GradientSign(BoundedAttack, TargetableAttack):
    """The base of attacks that step along the sign of the cross-entropy's gradient.

    Args:
        eps: The most that a pixel may change, where pixels span [0, 1].
        target: A class to reach: `next`, `least_likely`, `random` or an index. None is untargeted.
        precision: Of the gradients: `float32`, `bfloat16`, or `auto` for bfloat16 where the device has it.
    """

    precision: Precision = "auto"

    @property
    def is_random(self) -> bool:
        return self.target == "random"

    def ascend(
        self,
        model: Logits,
        images: Tensor,
        goal: Goal,
        start: Tensor,
        steps: int,
        size: float,
        decay: float = 0,
    ) -> Tensor:
        """Take `steps` steps of `size` from `start`, with momentum if `decay` is not 0."""
        low, high = bounds(images, self.effective_eps)
        current = start.clamp(low, high)
        velocity = torch.zeros_like(images)
        for _ in range(steps):
            point = self.quantize(current).detach().requires_grad_()
            (direction,) = torch.autograd.grad(goal.log_odds(model(point, self.precision)).sum(), point)
            if decay:
                scale = direction.abs().flatten(1).mean(1).clamp_(min=torch.finfo().tiny)
                direction = velocity.mul_(decay).add_(direction / per_image(scale))
            current.add_(direction.sign(), alpha=size).clamp_(low, high)
        return current


@dataclass(frozen=True, kw_only=True)
class FGSM(GradientSign):
    """The fast gradient sign method: one step of the whole budget.

    Goodfellow, Shlens and Szegedy 2015, "Explaining and Harnessing Adversarial Examples".

    It also takes the settings of `GradientSign`: `eps`, `target` and `precision`.
    """

    precision: Precision = "float32"

    def craft(self, model: Logits, images: Tensor, goal: Goal) -> Tensor:
        return self.ascend(model, images, goal, images, 1, self.effective_eps)


@dataclass(frozen=True, kw_only=True)
class BIM(GradientSign):
    """The basic iterative method, also known as I-FGSM: several small steps.

    Kurakin, Goodfellow and Bengio 2017, "Adversarial Examples in the Physical World".

    It also takes the settings of `GradientSign`: `eps`, `target` and `precision`.

    Args:
        steps: The number of steps. All are taken.
        step_size: By default eps / steps.
    """

    steps: Count = 10
    step_size: PixelChange | None = None

    def step_size_for(self, reach: float) -> float:
        """Return `step_size`, or else the size at which all steps add up to `reach` budgets."""
        # Much shorter steps would be spent on one and the same rounded image.
        least = 1 / 3 / 255 if self.pixels == "uint8" else 0
        return self.step_size or max(least, reach * self.effective_eps / self.steps)

    def craft(self, model: Logits, images: Tensor, goal: Goal) -> Tensor:
        return self.ascend(model, images, goal, images, self.steps, self.step_size_for(1))


@dataclass(frozen=True, kw_only=True)
class MIM(BIM):
    """The momentum iterative method: BIM along a decaying sum of L1-normalised gradients.

    Dong et al. 2018, "Boosting Adversarial Attacks with Momentum".

    It also takes the settings of `GradientSign`: `eps`, `target` and `precision`.

    Args:
        steps: The number of steps. All are taken.
        step_size: By default eps / steps.
        decay: The factor on the sum at each step. 0 gives BIM.
    """

    decay: NotNegative = 1.0

    def craft(self, model: Logits, images: Tensor, goal: Goal) -> Tensor:
        return self.ascend(model, images, goal, images, self.steps, self.step_size_for(1), self.decay)


@dataclass(frozen=True, kw_only=True)
class PGD(BIM):
    """Projected gradient descent: BIM from a random start within the budget.

    Madry et al. 2018, "Towards Deep Learning Models Resistant to Adversarial Attacks".

    It also takes the settings of `GradientSign`: `eps`, `target` and `precision`.

    Args:
        steps: The number of steps. All are taken.
        step_size: By default 2.5 eps / steps.
    """

    @property
    def is_random(self) -> bool:
        return True

    def craft(self, model: Logits, images: Tensor, goal: Goal) -> Tensor:
        eps = self.effective_eps
        draws = image_generators(images, self.seed, "start")
        noise = np.stack([draw.random(images.shape[1:], dtype=np.float32) for draw in draws])
        start = images + (2 * torch.from_numpy(noise).to(images.device) - 1) * eps
        return self.ascend(model, images, goal, start, self.steps, self.step_size_for(2.5))

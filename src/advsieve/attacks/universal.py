"""A universal adversarial perturbation, fitted by descent on a clamped loss (Shafahi et al. 2020)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from advsieve.arguments import Count, Positive
from advsieve.attacks.base import BoundedAttack
from advsieve.attacks.budget import PixelChange
from advsieve.attacks.checks import check_labels, count_classes
from advsieve.attacks.goal import Goal
from advsieve.errors import InputError, require
from advsieve.memory import batch_size
from advsieve.models.tuned import TunedModel, isolated, tune
from advsieve.models.variants import Precision
from advsieve.pixels import as_float, check_images, sent
from advsieve.rows import Rows

RELATIVE_RATE = 0.2
"""Adam's first rate, as a share of eps. It falls linearly to 0."""


@dataclass(frozen=True, kw_only=True)
class UAP(BoundedAttack):
    """A universal adversarial perturbation: one change for all images. `fit` it, then use `with_state`.

    Shafahi et al. 2020, "Universal Adversarial Training".

    Args:
        eps: The most that a pixel may change, where pixels span [0, 1].
        steps: Adam's steps while it is fitted.
        batch: The images in each step.
        passes: The most passes over the fit images, which may cut `steps` short.
        loss_cap: An image's cross-entropy stops counting here, so that those already fooled do not drown out
            the rest.
        precision: Of the gradients: `float32`, `bfloat16`, or `auto` for bfloat16 where the device has it.
    """

    eps: PixelChange = 10 / 255
    steps: Count = 300
    batch: Count = 32
    passes: Count = 20
    loss_cap: Positive = 9.0
    precision: Precision = "auto"
    perturbation: Tensor | None = field(default=None, init=False, repr=False, compare=False)

    needs_fit: ClassVar[bool] = True

    def fit(self, model: nn.Module | TunedModel, images: Rows, labels: Tensor) -> dict[str, Tensor]:
        require(len(images), "UAP has no images to fit on. Pass some, or raise samples.fit.")
        check_labels(labels, len(images))
        model, eps = tune(model), self.effective_eps
        steps = min(self.steps, self.passes * math.ceil(len(images) / self.batch))
        with isolated(model.device):
            first = images[torch.arange(1)]
            check_images(first)
            count_classes(model, first, labels)
            change = torch.zeros(first.shape[1:], device=model.device, requires_grad=True)
            optimizer = torch.optim.Adam([change], eps=1e-12)
            for step, positions in enumerate(islice(self._shuffled_batches(len(images)), steps)):
                optimizer.param_groups[0]["lr"] = RELATIVE_RATE * eps * (1 - step / steps)
                optimizer.zero_grad()
                for part in positions.split(batch_size(first, model.device)):
                    self._loss(model, images[part], labels[part], change).backward()
                optimizer.step()
                change.detach().nan_to_num_(0).clamp_(-eps, eps)
            return {"perturbation": self._whole(change.detach()).cpu()}

    def with_state(self, state: dict[str, Tensor]) -> Self:
        require("perturbation" in state, "This is not a UAP's state. Pass what UAP.fit returned.")
        return self.holding("perturbation", state["perturbation"])

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        if self.perturbation is None:
            raise InputError(
                "This UAP has not been fitted. Use uap.with_state(uap.fit(model, other_images, labels))."
            )
        require(
            self.perturbation.shape == images.shape[1:],
            f"This UAP was fitted on images of shape {tuple(self.perturbation.shape)}, "
            f"not {tuple(images.shape[1:])}. Fit it again at this size.",
        )
        return images + self.perturbation.to(images.device)

    def _shuffled_batches(self, count: int) -> Iterator[Tensor]:
        generator = torch.Generator().manual_seed(self.seed)
        while True:
            yield from torch.randperm(count, generator=generator).split(self.batch)

    def _whole(self, change: Tensor) -> Tensor:
        return (change * 255).round() / 255 if self.pixels == "uint8" else change

    def _loss(self, model: TunedModel, images: Tensor, labels: Tensor, change: Tensor) -> Tensor:
        check_images(images)
        rounded = change + (self._whole(change) - change).detach()
        clean = as_float(sent(images.detach(), model.device))
        logits = model((clean + rounded).clamp(0, 1), self.precision)
        losses = functional.cross_entropy(logits, sent(labels.long(), model.device), reduction="none")
        return -losses.clamp(max=self.loss_cap).sum()

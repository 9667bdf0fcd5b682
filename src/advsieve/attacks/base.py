"""The contract that every attack keeps, so that each subclass holds only its mathematics."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, Self

import torch
from torch import Tensor, nn

from advsieve.arguments import Natural, check_fields
from advsieve.attacks.budget import PixelChange, check_eps, project, quantize, usable_eps
from advsieve.attacks.checks import check_labels, count_classes
from advsieve.attacks.goal import Goal, TargetRule, choose_targets
from advsieve.defaults import Configurable
from advsieve.errors import require
from advsieve.memory import batch_size, within_memory
from advsieve.models.tuned import TunedModel, isolated, tune
from advsieve.pixels import Pixels, as_float, check_images
from advsieve.rows import Rows


@dataclass(frozen=True)
class AttackResult:
    """The attacked images and the verdict on exactly those pixels, on the device of the input images.

    Attributes:
        images: Float32 in [0, 1], also where the attack failed.
        success: For each image, whether the attack reached its goal.
        logits: The judge's logits for `images`.
        notes: Whatever more the attack tells of each image, by name.
    """

    images: Tensor
    success: Tensor
    logits: Tensor
    notes: dict[str, Tensor] = field(default_factory=dict)


class Scorer(Protocol):
    """What an adaptive attack uses of a detector."""

    def score(self, images: Tensor) -> Tensor:
        """Return one number for each of `images`. Higher is more suspicious."""

    def smooth_score(self, images: Tensor) -> Tensor:
        """Return the same with whatever gradient it has."""


@dataclass(frozen=True)
class Guard:
    """The detector that an attack has to pass.

    Args:
        detector: A fitted detector.
        safe_score: An image is done once its score is at most this.
        threshold: Where the detector flags, if that is above `safe_score`.
    """

    detector: Scorer
    safe_score: float
    threshold: float | None = None

    @property
    def limit(self) -> float:
        """The highest score that passes."""
        return self.safe_score if self.threshold is None else self.threshold


@dataclass(frozen=True, kw_only=True)
class Attack(Configurable, ABC):
    """The base of all attacks. A subclass is a frozen, keyword-only dataclass that gives `craft`.

    This class checks the inputs, batches them, holds the output to the budget, and judges it.

    Args:
        pixels: `uint8` keeps to whole grey levels, so that the result survives a PNG file. `float` rounds
            nothing.
        seed: With the image itself, it decides every random draw.
    """

    pixels: Pixels = "uint8"
    seed: Natural = 0

    needs_fit: ClassVar[bool] = False
    needs_detector: ClassVar[bool] = False
    before_compression: ClassVar[dict[str, object]] = {}
    """The settings that it takes in a job that goes on to save its images in a lossy format."""

    def __post_init__(self) -> None:
        check_fields(self)

    @abstractmethod
    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        """Return adversarial versions of one batch: a private float32 copy, on the model's device."""

    def craft_with_notes(
        self, model: TunedModel, images: Tensor, goal: Goal
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return what `craft` does, and a value an image for each of `blank_notes`."""
        return self.craft(model, images, goal), {}

    def blank_notes(self, count: int) -> dict[str, Tensor]:
        """Return the notes on `count` images that were not attacked."""
        return {}

    @property
    def effective_eps(self) -> float | None:
        """The L-infinity budget that these pixels can use, or None for an attack that has none."""
        return None

    @property
    def is_random(self) -> bool:
        """Whether `seed` can change the result. If not, a sweep over seeds attacks a target once."""
        return True

    def fit(self, model: nn.Module | TunedModel, images: Rows, labels: Tensor) -> dict[str, Tensor]:
        """Return what the attack learns from images other than those that it will be scored on."""
        return {}

    def with_state(self, state: dict[str, Tensor]) -> Self:
        """Return this attack, ready to use what `fit` returned."""
        return self

    def against(self, guard: Guard) -> Self:
        """Return this attack, knowing the detector. Called if `needs_detector`."""
        return self

    def settings_against(self, detector: Scorer, images: Tensor) -> dict[str, object]:
        """Return the settings that `detector` forces on it, so that a result names what really ran."""
        return {}

    def holding(self, name: str, value: object) -> Self:
        """Return a copy with the field `name` set: one that is no setting, so `replace` cannot reach it."""
        changed = copy.copy(self)
        object.__setattr__(changed, name, value)
        return changed

    def __call__(
        self,
        model: nn.Module | TunedModel,
        images: Tensor,
        labels: Tensor,
        *,
        judge: nn.Module | TunedModel | None = None,
    ) -> AttackResult:
        """Attack a batch of any size.

        Args:
            model: A classifier from images in [0, 1] to logits. It is left as it was.
            images: N x C x H x W, uint8 or float in [0, 1].
            labels: The class of each image.
            judge: The model that decides on success, by default `model`.
        """
        check_images(images)
        check_labels(labels, len(images))
        source = tune(model)
        judge = source if judge is None else tune(judge)
        with isolated(source.device):
            # Copies, because tensors that were made in inference mode cannot take part in autograd.
            images = self.quantize(as_float(images.detach())).clone(memory_format=torch.contiguous_format)
            labels = labels.to(images.device, torch.long, copy=True)
            classes = count_classes(source, images, labels)
            require(
                judge is source or count_classes(judge, images, labels) == classes,
                f"The judge must have the same {classes} classes as the model that the attack is crafted on.",
            )
            goal = self.choose_goal(source, images, labels, classes)
            adversarial, notes = within_memory(source.device, lambda: self._craft_all(source, images, goal))
            logits = within_memory(judge.device, lambda: judge.logits(adversarial))
            # An image whose label is the fixed target class has not been fooled by keeping it.
            success = goal.reached(logits) & (logits.argmax(1) != labels)
            return AttackResult(adversarial, success, logits, notes)

    def _craft_all(self, model: TunedModel, images: Tensor, goal: Goal) -> tuple[Tensor, dict[str, Tensor]]:
        adversarial = torch.empty(images.shape, dtype=torch.float32, device=images.device)
        notes = {name: note.to(images.device) for name, note in self.blank_notes(len(images)).items()}
        size = self.images_at_once(model, images)
        for start in range(0, len(images), size):
            rows = slice(start, start + size)
            clean = images[rows].to(model.device)
            crafted, noted = self.craft_with_notes(model, clean.clone(), goal[rows].to(model.device))
            require(
                crafted.shape == clean.shape,
                f"{type(self).__name__}.craft must return the shape that it is given, "
                f"{tuple(clean.shape)}, not {tuple(crafted.shape)}.",
            )
            adversarial[rows] = self.quantize(project(as_float(crafted.detach()), clean, self.effective_eps))
            for name, note in noted.items():
                notes[name][rows] = note
        return adversarial, notes

    def quantize(self, images: Tensor) -> Tensor:
        """Return the nearest images that `pixels` allows."""
        return quantize(images, self.pixels)

    def choose_goal(self, model: TunedModel, images: Tensor, labels: Tensor, classes: int) -> Goal:
        """Return the class that each image is to leave, or to reach."""
        return Goal(labels)

    def images_at_once(self, model: TunedModel, images: Tensor) -> int:
        """Return the most images that one call of `craft` is given."""
        return batch_size(images, model.device)


@dataclass(frozen=True, kw_only=True)
class BoundedAttack(Attack):
    """An attack with an L-infinity budget.

    Args:
        eps: The most that a pixel may change, where pixels span [0, 1]. With 8-bit pixels it is cut to whole
            grey levels.
    """

    eps: PixelChange = 8 / 255

    def __post_init__(self) -> None:
        super().__post_init__()
        check_eps(self.eps, self.pixels)

    @property
    def effective_eps(self) -> float:
        return usable_eps(self.eps, self.pixels)


@dataclass(frozen=True, kw_only=True)
class TargetableAttack(Attack):
    """An attack that can aim at a class.

    Args:
        target: `next`, `least_likely`, `random` or a class index. None is untargeted.
    """

    target: TargetRule | Natural | None = None

    def choose_goal(self, model: TunedModel, images: Tensor, labels: Tensor, classes: int) -> Goal:
        if self.target is None:
            return Goal(labels)
        return Goal(choose_targets(self.target, model, images, labels, classes, self.seed), targeted=True)

"""Attacks that are made of other attacks, which they take as configs."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from advsieve.attacks.base import Attack
from advsieve.attacks.goal import Goal
from advsieve.errors import require
from advsieve.features import jpeg_compress
from advsieve.models.tuned import TunedModel
from advsieve.pixels import as_float
from advsieve.randomness import image_generators
from advsieve.spec import ObjectSpec


def inner_attack(section: str, node: dict[str, Any], outer: Attack) -> Attack:
    attack = ObjectSpec.checked(section, node, pixels=outer.pixels, seed=outer.seed).build()
    require(
        isinstance(attack, Attack) and not (attack.needs_fit or attack.needs_detector),
        f"{section} must be an attack that needs neither fitting nor the detector.",
    )
    assert isinstance(attack, Attack)
    return attack


def precision_of(attacks: list[Attack]) -> str:
    """Say `auto` if any of them goes by the hardware, which must then be part of the cache key."""
    return "auto" if any(getattr(attack, "precision", None) == "auto" for attack in attacks) else "fixed"


@dataclass(frozen=True, kw_only=True)
class Mix(Attack):
    """Each image gets one of `attacks`, drawn at random. Any wrong class counts as a success."""

    attacks: dict[str, dict[str, Any]]

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.members(), "attacks must name at least one attack.")

    def members(self) -> list[Attack]:
        return [inner_attack(f"attacks.{name}", node, self) for name, node in sorted(self.attacks.items())]

    @property
    def precision(self) -> str:
        return precision_of(self.members())

    def images_at_once(self, model: TunedModel, images: Tensor) -> int:
        return len(self.attacks) * super().images_at_once(model, images)

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        members = self.members()
        drawn = [draw.integers(len(members)) for draw in image_generators(images, self.seed, "mix")]
        for number, attack in enumerate(members):
            rows = torch.tensor(drawn, device=images.device) == number
            images[rows] = attack(model, images[rows], goal.classes[rows]).images
        return images


@dataclass(frozen=True, kw_only=True)
class SavedAsJPEG(Attack):
    """The cheap evasion: `attack`, then JPEG at `quality`. What comes out of the file is what is judged."""

    attack: dict[str, Any]
    quality: int = 75

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.quality <= 100, f"quality must be from 1 to 100, not {self.quality}.")
        inner_attack("attack", self.attack, self)

    @property
    def precision(self) -> str:
        return precision_of([inner_attack("attack", self.attack, self)])

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        adversarial = inner_attack("attack", self.attack, self)(model, images, goal.classes).images
        return as_float(jpeg_compress(adversarial, self.quality))

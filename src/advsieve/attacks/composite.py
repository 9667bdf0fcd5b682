"""Attacks that are made of other attacks, given as objects or as configs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import torch
from pydantic import InstanceOf, PlainSerializer
from torch import Tensor

from advsieve.arguments import is_own, parameters_of, schema_of, validate
from advsieve.attacks.base import Attack
from advsieve.attacks.goal import Goal
from advsieve.defaults import DataInfo
from advsieve.errors import require
from advsieve.features.resaving import Quality, jpeg_compress
from advsieve.models.tuned import TunedModel
from advsieve.pixels import as_float
from advsieve.randomness import image_generators
from advsieve.spec import ObjectSpec

MIX: dict[str, Any] = {
    "fgsm": {"_target_": "advsieve.attacks.FGSM", "eps": 8 / 255},
    "pgd": {"_target_": "advsieve.attacks.PGD", "eps": 8 / 255},
    "fgsm_small": {"_target_": "advsieve.attacks.FGSM", "eps": 2 / 255},
    "pgd_small": {"_target_": "advsieve.attacks.PGD", "eps": 2 / 255},
    "mim_small": {"_target_": "advsieve.attacks.MIM", "eps": 2 / 255},
    "bim_small": {"_target_": "advsieve.attacks.BIM", "eps": 2 / 255},
    "deepfool": {"_target_": "advsieve.attacks.DeepFool"},
    "deepfool_far": {"_target_": "advsieve.attacks.DeepFool", "margin": 10},
    "cw": {"_target_": "advsieve.attacks.CarliniWagner"},
    "cw_past": {"_target_": "advsieve.attacks.CarliniWagner", "margin": 2},
}


def as_config(attack: Attack | dict[str, Any]) -> dict[str, Any]:
    """Return the config of an inner `attack`, less the pixels and seed that the outer one will give it."""
    if isinstance(attack, dict):
        return attack
    kind = type(attack)
    given = {name: getattr(attack, name) for name in parameters_of(kind) if name not in ("pixels", "seed")}
    settings = validate(schema_of(kind), given, "").model_dump(mode="json", by_alias=True, exclude_unset=True)
    return {"_target_": f"{__package__ if is_own(kind) else kind.__module__}.{kind.__qualname__}", **settings}


InnerAttack = Annotated[InstanceOf[Attack] | dict[str, Any], PlainSerializer(as_config)]


def inner_attack(section: str, given: InnerAttack, outer: Attack) -> Attack:
    """Return the attack `given` with the pixels and seed of `outer`. Errors call it `section`."""
    if isinstance(given, Attack):
        attack = replace(given, pixels=outer.pixels, seed=outer.seed)
    else:
        attack = ObjectSpec.checked(section, given, pixels=outer.pixels, seed=outer.seed).build()
    require(
        isinstance(attack, Attack) and not (attack.needs_fit or attack.needs_detector),
        f"{section} must be an attack that needs neither fitting nor the detector.",
    )
    return attack


def precision_of(attacks: list[Attack]) -> str:
    """Say `auto` if any of them goes by the hardware, which must then be part of the cache key."""
    return "auto" if any(getattr(attack, "precision", None) == "auto" for attack in attacks) else "fixed"


@dataclass(frozen=True, kw_only=True)
class Mix(Attack):
    """Each image gets one of several attacks, drawn at random. Any wrong class counts as a success.

    Args:
        attacks: Objects or configs by name. They take this attack's `pixels` and `seed`. The default has six
            gradient-sign attacks, and DeepFool and Carlini-Wagner at two margins each.
    """

    attacks: Mapping[str, InnerAttack] = field(default_factory=lambda: dict(MIX))

    @classmethod
    def for_data(cls, data: DataInfo) -> dict[str, Any]:
        return {"attacks": {"fgsm": {"eps": data.eps}, "pgd": {"eps": data.eps}}}

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.members(), "attacks must name at least one attack.")

    def members(self) -> list[Attack]:
        """Return the attacks in the order of their names."""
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
    """The cheap evasion: an attack, then JPEG. What comes out of the file is what is judged.

    Args:
        attack: An object or a config, by default of MIM. It takes this attack's `pixels` and `seed`.
        quality: Pillow's JPEG quality, from 1 to 100.
    """

    attack: InnerAttack = field(default_factory=lambda: {"_target_": "advsieve.attacks.MIM", "eps": 8 / 255})
    quality: Quality = 75

    @classmethod
    def for_data(cls, data: DataInfo) -> dict[str, Any]:
        return {"attack": {"eps": data.eps}}

    def __post_init__(self) -> None:
        super().__post_init__()
        inner_attack("attack", self.attack, self)

    @property
    def precision(self) -> str:
        return precision_of([inner_attack("attack", self.attack, self)])

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        adversarial = inner_attack("attack", self.attack, self)(model, images, goal.classes).images
        return as_float(jpeg_compress(adversarial, self.quality))

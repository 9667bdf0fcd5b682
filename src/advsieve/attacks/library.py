"""Any attack of torchattacks (Kim 2020) by name, under the same contract as our own."""

import contextlib
import inspect
import io
from dataclasses import dataclass, field
from typing import Annotated, Any

import torch
from pydantic import AfterValidator
from torch import Tensor, nn

from advsieve.arguments import Count, Positive
from advsieve.attacks.base import TargetableAttack
from advsieve.attacks.budget import check_eps, round_within_norm, usable_eps
from advsieve.attacks.goal import Goal
from advsieve.attacks.library_model import LibraryModel, seeded_globally
from advsieve.errors import InputError, require
from advsieve.models.tuned import TunedModel
from advsieve.randomness import image_generators

NORMS = {"Linf": torch.inf, "L2": 2.0, "L1": 1.0}
MOST_TARGET_CLASSES = 10
"""AutoAttack's standard: its targeted parts try the nine likeliest other classes, not all of them."""


def library_attacks() -> dict[str, Any]:
    """Return the classes that attack one model, by name."""
    import torchattacks  # Slow to import, and most jobs never need it.

    from advsieve.attacks.library_mended import MENDED

    # Its SparseFool ends by changing nearly every value, or else fails.
    names = sorted(set(torchattacks.__all__) - {"LGV", "MultiAttack", "SparseFool"})
    return {name: getattr(torchattacks, name) for name in names} | MENDED


def known_attack(name: str) -> str:
    """Return `name` if it is one of `library_attacks`."""
    require(name in library_attacks(), f"Input should be one of {', '.join(library_attacks())}")
    return name


@dataclass(frozen=True, kw_only=True)
class TorchAttack(TargetableAttack):
    """An attack of the torchattacks library. Random ones are repeatable batch by batch, not image by image.

    Kim 2020, "Torchattacks: A PyTorch Repository for Adversarial Attacks".

    Args:
        name: The library's class.
        eps: The budget in the attack's own norm. None keeps the library's default.
        steps: The number of steps. None keeps the library's default.
        target: A class to reach: `next`, `least_likely`, `random` or an index. None is untargeted.
        options: The class's other arguments.
    """

    name: Annotated[str, AfterValidator(known_attack)] = "PGD"
    eps: Positive | None = None
    steps: Count | None = None
    options: dict[str, bool | int | float | str | list[int] | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_settings()
        try:
            attack = self._build(nn.PReLU(), classes=10, seed=0)
        except (AssertionError, NotImplementedError, TypeError, ValueError) as error:
            raise InputError(f"torchattacks refuses {self.name} with {self.options}: {error}") from error
        require(
            self.target is None or "targeted" in attack.supported_mode,
            f"{self.name} has no targeted mode in torchattacks. Set target to null.",
        )

    @property
    def effective_eps(self) -> float | None:
        if self._budget is None or self._norm != "Linf":
            return None
        return usable_eps(self._budget, self.pixels)

    def craft(self, model: TunedModel, images: Tensor, goal: Goal) -> Tensor:
        seed = (
            sum(int(draw.integers(2**31)) for draw in image_generators(images, self.seed, "library")) % 2**31
        )
        uses_dlr = "n_classes" in self._defaults or self.options.get("loss") == "dlr"
        wrapped = LibraryModel(model, self.pixels, least_classes=4 if uses_dlr else 0)
        attack = self._build(wrapped, model.probe(images).logits.shape[1], seed)
        if goal.targeted:
            with contextlib.redirect_stdout(io.StringIO()):
                attack.set_mode_targeted_by_function(lambda images, classes: classes)
        with seeded_globally(seed, model.device):
            adversarial: Tensor = attack(images.clone(), goal.classes.clone()).detach()
        if self.pixels == "uint8" and self._budget is not None and self._norm != "Linf":
            return round_within_norm(adversarial, images, self._budget, NORMS[self._norm])
        return adversarial

    @property
    def _defaults(self) -> dict[str, Any]:
        parameters = inspect.signature(library_attacks()[self.name]).parameters
        return {name: parameter.default for name, parameter in parameters.items() if name != "model"}

    @property
    def _budget(self) -> float | None:
        return self._defaults.get("eps") if self.eps is None else self.eps

    @property
    def _norm(self) -> str:
        return str(self.options.get("norm") or ("L2" if self.name.endswith("L2") else "Linf"))

    def _check_settings(self) -> None:
        for name, value in (("eps", self.eps), ("steps", self.steps)):
            require(
                value is None or name in self._defaults, f"{self.name} has no {name}. Set {name} to null."
            )
        allowed = [name for name in self._defaults if name not in ("eps", "steps", "seed")]
        for name in self.options:
            require(
                name in allowed,
                f"{name!r} is not among {self.name}'s options: {', '.join(allowed) or 'it has none'}. "
                "eps, steps and seed are set beside options, not in them.",
            )
        require(self._norm in NORMS, f"norm must be one of {', '.join(NORMS)}, not {self._norm!r}.")
        if self._budget is not None and self._norm == "Linf":
            check_eps(self._budget, self.pixels)

    def _build(self, model: nn.Module, classes: int, seed: int) -> Any:
        defaults, eps = self._defaults, self.effective_eps or self._budget
        ours = {"eps": eps, "steps": self.steps, "seed": seed, "n_classes": min(classes, MOST_TARGET_CLASSES)}
        if "alpha" in defaults and eps:
            # The library's step is fixed, so a larger budget or fewer steps would never reach the edge.
            fewer_steps = max(1, defaults["steps"] / self.steps) if self.steps else 1
            ours["alpha"] = defaults["alpha"] * eps / defaults["eps"] * fewer_steps
        chosen = [*ours.items(), *self.options.items()]
        settings = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in chosen
            if name in defaults and value is not None
        }
        return library_attacks()[self.name](model, **settings)

"""Attacks of torchattacks 3.3.0, with the faults mended that keep them from running."""

from collections.abc import Callable
from typing import Any

import torch
import torchattacks
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class CW(torchattacks.CW):  # type: ignore[misc]
    """The library's indexes a matrix on the CPU with labels on the GPU."""

    def f(self, outputs: Tensor, labels: Tensor) -> Tensor:
        with torch.device(outputs.device):
            losses: Tensor = super().f(outputs, labels)
        return losses


class FAB(torchattacks.FAB):  # type: ignore[misc]
    """The library's can search in L1, but holds a search's result to the budget only in the other norms."""

    norm: str
    eps: float
    l1_budget: float | None = None

    def perturb(self, x: Tensor, y: Tensor) -> Any:
        if self.norm == "L1":
            # No change is longer in L2 than in L1, so its check passes all that `search` has let through.
            self.norm, self.l1_budget = "L2", self.eps
        return super().perturb(x, y)

    def attack_single_run(self, x: Tensor, y: Tensor, **options: Any) -> Tensor:
        return self.search(super().attack_single_run, x, y, options)

    def attack_single_run_targeted(self, x: Tensor, y: Tensor, **options: Any) -> Tensor:
        return self.search(super().attack_single_run_targeted, x, y, options)

    def search(self, run: Callable[..., Tensor], images: Tensor, labels: Tensor, options: Any) -> Tensor:
        if self.l1_budget is None:
            return run(images, labels, **options)
        self.norm = "L1"
        found = run(images, labels, **options)
        self.norm = "L2"
        fits = (found - images).abs().sum((1, 2, 3), keepdim=True) <= self.l1_budget
        return torch.where(fits, found, images)


class PlainSizes(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is functional.interpolate:
            kwargs["size"] = list(map(int, kwargs["size"]))
        return func(*args, **(kwargs or {}))


class DiverseInputs:
    """The library gives sizes as tensors, which torch's repeatable interpolation on a GPU does not take."""

    def input_diversity(self, x: Tensor) -> Any:
        with PlainSizes():
            return super().input_diversity(x)  # type: ignore[misc]


class DIFGSM(DiverseInputs, torchattacks.DIFGSM):  # type: ignore[misc]
    pass


class TIFGSM(DiverseInputs, torchattacks.TIFGSM):  # type: ignore[misc]
    pass


MENDED = {attack.__name__: attack for attack in (CW, FAB, DIFGSM, TIFGSM)}

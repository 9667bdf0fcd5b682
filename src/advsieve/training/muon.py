"""The Muon optimizer, for convolutions too. Torch's takes matrices alone, and no weights beside them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from advsieve.arithmetic import has_bfloat16

MOMENTUM = 0.9
NARROWEST = 32
"""Narrower layers, such as a classifier's last, are left to AdamW."""
QUINTIC = 3.4445, -4.775, 2.0315


def orthogonalized(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values brought near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    linear, cubic, quintic = QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix


def is_matrix(weight: Tensor) -> bool:
    """A depthwise convolution is none, as its filters read different channels."""
    return weight.ndim > 1 and min(weight.shape[:2]) >= NARROWEST


class Muon(torch.optim.AdamW):
    """Orthogonalized momentum for the hidden layers' matrices and kernels, and AdamW for all other weights.

    Jordan et al. 2024, "Muon: An optimizer for hidden layers in neural networks". Its steps have the size of
    AdamW's (Liu et al. 2025), so one learning rate serves both. It takes the arguments of AdamW.
    """

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = torch.enable_grad()(closure)() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                if is_matrix(weight) and weight.grad is not None:
                    self.step_matrix(weight, weight.grad, group["lr"], group["weight_decay"])
                    weight.grad = None  # So AdamW passes over it.
        super().step()
        return loss

    def step_matrix(self, weight: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        state = self.state[weight]
        state.setdefault("step", torch.zeros((), device=weight.device))  # AdamW looks for it in a checkpoint.
        momentum = state.setdefault("momentum", torch.zeros_like(weight)).lerp_(gradient, 1 - MOMENTUM)
        ahead = gradient.lerp(momentum, MOMENTUM).flatten(1)
        update = orthogonalized(ahead.bfloat16() if has_bfloat16(weight.device) else ahead)
        weight.mul_(1 - rate * decay).add_(
            update.reshape(weight.shape), alpha=-0.2 * rate * max(update.shape) ** 0.5
        )

"""APGD on the cross-entropy and on the difference of logits ratio (DLR)."""

from typing import Literal

import torch
from torch import Tensor

from advsieve.attacks.apgd import apgd
from advsieve.attacks.auto.survivors import Survivors
from advsieve.attacks.goal import Goal, with_classes

Loss = Literal["ce", "dlr"]


def dlr(logits: Tensor, goal: Goal, targets: Tensor | None) -> Tensor:
    """Return the lead of `targets`, or else of the best rival, in units of the spread of the top `logits`."""
    top = with_classes(logits, 4).topk(4).values
    if targets is None:
        return goal.margin(logits) / (top[:, 0] - top[:, 2] + 1e-12)
    return goal.leads_of(logits, targets[:, None])[:, 0] / (top[:, 0] - (top[:, 2] + top[:, 3]) / 2 + 1e-12)


def ascend(survivors: Survivors, start: Tensor, steps: int, rho: float, loss: Loss, aims: bool) -> None:
    """Raise `loss` for `steps` from `start`, towards the first rival if it `aims`. `rho` is as for `apgd`."""

    def one_batch(rows: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        logits, goal = survivors.visit(rows, points := points.detach().requires_grad_()), survivors.goal[rows]
        if loss == "ce":
            values = goal.log_odds(logits)
        else:
            values = dlr(logits, goal, survivors.rivals[rows, 0] if aims else None)
        return values.detach(), torch.autograd.grad(values, points, survivors.is_alive[rows].float())[0]

    def objective(rows: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        values, gradients = zip(
            *(one_batch(*batch) for batch in survivors.batches(rows, points)), strict=True
        )
        return torch.cat(values), torch.cat(gradients)

    apgd(objective, survivors.ball, start, steps, survivors.rows, rho)

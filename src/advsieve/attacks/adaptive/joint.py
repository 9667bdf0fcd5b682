"""One loss for the target and the detector, raised by APGD."""

import torch
from torch import Tensor

from advsieve.attacks.adaptive.evasion import Evasion
from advsieve.attacks.adaptive.scorers import gradient_of
from advsieve.attacks.apgd import apgd
from advsieve.attacks.ball import unit
from advsieve.attacks.budget import per_image

FIRST_BALANCE, BALANCE_STEP, WIDEST_BALANCE = -1.0, 0.3, 3.0
"""In log-odds of the detector's weight."""


class JointLoss:
    """A rival class's lead less a multiple of the detector's score, as an objective for `apgd`.

    A fixed multiple would depend on the score's scale, which spans many orders even within one detector. So
    both gradients are normalised, and each image's weight moves as a Lagrange multiplier does: down while
    the target is right, and up while the image is flagged.

    Args:
        evasion: It is shown every point.
        rivals: The class to reach for each image. By default, whichever leads at the time.

    Attributes:
        evades: Whether each image's latest point fooled the target and scored safely.
    """

    def __init__(self, evasion: Evasion, rivals: Tensor | None = None) -> None:
        self.evasion, self.rivals = evasion, rivals
        self.balance = torch.full_like(evasion.margin, FIRST_BALANCE)
        self.evades = torch.zeros_like(self.balance, dtype=torch.bool)

    def __call__(self, rows: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return values that rank as `Evasion` ranks points, and the direction in which to raise them."""
        evasion, points = self.evasion, points.detach().requires_grad_()
        logits, scores = evasion.visit(rows, points, smooth=True)
        lead = evasion.goal[rows].margin(logits)
        if self.rivals is not None:
            pair = logits.gather(1, torch.stack([self.rivals[rows], evasion.goal.classes[rows]], 1))
            lead = pair[:, 0] - pair[:, 1]
        fooled, flagged = evasion.fools(rows, logits), scores.detach() > evasion.guard.safe_score
        self.evades[rows] = fooled & ~flagged
        move = BALANCE_STEP * torch.where(fooled, flagged.float(), -1)
        self.balance[rows] = (self.balance[rows] + move).clamp(-WIDEST_BALANCE, WIDEST_BALANCE)
        weight = per_image(self.balance[rows].sigmoid())
        fooling, hiding = unit(gradient_of(lead, points)), -unit(gradient_of(scores, points))
        # Any point that fools the target ranks above all that do not, and by its score.
        values = torch.where(fooled, (-scores.detach().double().asinh()).exp(), lead.detach().clamp(max=0))
        return values, (1 - weight) * fooling + weight * hiding


def joint_ascent(evasion: Evasion, rank: int, steps: int) -> None:
    """Aim each image at its likeliest wrong class, or for a `rank` above 0 at a later one."""
    logits = evasion.model.logits(evasion.clean).scatter(1, evasion.goal.classes[:, None], -torch.inf)
    rivals = logits.topk(rank + 1).indices[:, rank]
    apgd(JointLoss(evasion, rivals), evasion.ball, evasion.clean, steps, evasion.unfinished)

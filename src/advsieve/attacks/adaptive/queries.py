"""The search that needs no gradient of the detector."""

import numpy as np
import torch

from advsieve.attacks.adaptive.evasion import Evasion
from advsieve.attacks.budget import per_image
from advsieve.randomness import image_generators


def random_search(evasion: Evasion, steps: int, seed: int, *, gradient: bool) -> None:
    """Change a random square of each best point, and keep the change if it is better.

    With `gradient`, the target is fooled already, so half of the trials undo part of the perturbation.
    The others, and all without it, shift each channel by a constant, as the Square attack does.
    """
    _, channels, height, width = evasion.clean.shape
    generators = image_generators(evasion.clean, seed, "search")
    down, across = (torch.arange(side, device=evasion.clean.device) for side in (height, width))
    # In L2 a square may take more than its even share of the budget.
    shift = evasion.eps if evasion.norm == "linf" else 2 * evasion.pixel_eps
    for step in range(steps):
        if not len(rows := evasion.unfinished()):
            return
        draws = np.stack([generators[row].random(4 + channels, dtype=np.float32) for row in rows.tolist()])
        top, left, kind, share, *_ = (drawn := torch.from_numpy(draws).to(evasion.clean.device)).T
        half = max(1.0, min(height, width) * (0.35 - 0.3 * step / steps))
        inside = ((down - top[:, None] * height).abs() <= half)[:, None, :, None] & (
            (across - left[:, None] * width).abs() <= half
        )[:, None, None, :]
        clean, best = evasion.clean[rows], evasion.best[rows]
        signs = (drawn[:, 4:, None, None] - 0.5).sign()
        trial = clean + signs * shift
        if gradient:
            shifted = best + signs[:, :1] * per_image(share) * shift / 2
            trial = torch.where(per_image(kind < 0.5), clean + (best - clean) * per_image(share), shifted)
        with torch.no_grad():
            evasion.visit(rows, evasion.ball[rows].nearest(torch.where(inside, trial, best)))

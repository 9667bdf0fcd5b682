"""The Square attack in L-infinity, which needs no gradient.

Andriushchenko et al. 2020, "Square Attack: a Query-Efficient Black-Box Adversarial Attack via Random Search".
"""

import math
from bisect import bisect_left

import numpy as np
import torch
from torch import Tensor

from advsieve.attacks.auto.survivors import Survivors
from advsieve.attacks.budget import per_image

FIRST_AREA = 0.8
HALVINGS = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)
"""The queries after which a square's share of the image halves."""
DRAWS_AT_ONCE = 250


def square(survivors: Survivors, queries: int, seed: int) -> None:
    """Move a random square to a corner of the budget `queries` times, and keep each change that helps."""
    ball, generators = survivors.ball, survivors.generators(seed, "square")
    _, channels, height, width = ball.centres.shape
    low, high = (ball.nearest(ball.centres + sign * per_image(ball.radius)) for sign in (-1, 1))
    down, across = (torch.arange(side, device=low.device) for side in (height, width))

    def draw(*shape: int) -> Tensor:
        drawn = np.stack([generator.random(shape, dtype=np.float32) for generator in generators])
        return torch.from_numpy(drawn).to(low.device)

    def margins(rows: Tensor, points: Tensor) -> Tensor:
        logits = torch.cat([survivors.visit(*batch) for batch in survivors.batches(rows, points)])
        return survivors.goal[rows].margin(logits)

    best = torch.where(draw(channels, 1, width) < 0.5, low, high)
    highest = margins(survivors.rows(), best)
    for query in range(queries):
        if not len(rows := survivors.rows()):
            return
        if query % DRAWS_AT_ONCE == 0:
            draws = draw(DRAWS_AT_ONCE, 2 + channels)
        area = FIRST_AREA / 2 ** bisect_left(HALVINGS, query) * height * width
        side, drawn = min(max(1, round(math.sqrt(area))), height, width), draws[rows, query % DRAWS_AT_ONCE]
        top, left = (drawn[:, :1] * (height - side + 1)).long(), (drawn[:, 1:2] * (width - side + 1)).long()
        in_rows, in_columns = (down >= top) & (down < top + side), (across >= left) & (across < left + side)
        corner = torch.where(drawn[:, 2:, None, None] < 0.5, low[rows], high[rows])
        trial = torch.where(in_rows[:, None, :, None] & in_columns[:, None, None, :], corner, best[rows])
        reached = margins(rows, trial)
        better = reached > highest[rows]
        best[rows[better]], highest[rows[better]] = trial[better], reached[better]

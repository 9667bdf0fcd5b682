"""The way to the nearest decision boundary by repeated linearisation, for the minimum-norm attacks."""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor

from advsieve.arithmetic import fast
from advsieve.attacks.budget import per_image, quantize
from advsieve.attacks.goal import Goal
from advsieve.memory import batch_size
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import Arithmetic, Precision
from advsieve.pixels import Pixels

ALL = slice(None)
TINY = 1e-30
BISECTIONS = 11
STRAGGLER_PUSH = 100
"""How many round-off tolerances further past the boundary each later step aims."""
LONGEST_RETREAT = 0.1
"""The share of a change over which the boundary's tangent is trusted."""
OUT_OF_REACH = 2
"""After the first step, the leading rival is followed alone if the next has this many times its gap."""


def squared_norm(images: Tensor) -> Tensor:
    """Return the sum of squares of each of `images`."""
    return images.square().flatten(1).sum(1)


def true_positions(mask: Tensor, count: int) -> Tensor:
    """Return where the `count` true values of `mask` are. `nonzero` would wait for a GPU, to count them."""
    return mask.byte().argsort(descending=True, stable=True)[:count]


def tolerance(logits: Tensor) -> Tensor:
    """Return the lead in logits that a verdict needs to survive another kernel's float32 round-off."""
    return 2e-5 * logits.detach().abs().amax(1).clamp(min=1)


def movable(normal: Tensor, position: Tensor) -> Tensor:
    """Return `normal` without the pixels that it would push out of [0, 1], nor any that are not finite."""
    blocked = torch.where(normal > 0, position >= 1, position <= 0)
    return normal.nan_to_num(0, 0, 0).masked_fill_(blocked, 0)


def step_length(position: Tensor, normal: Tensor, gap: Tensor, pixels: Pixels) -> Tensor:
    """Return the least multiple of `normal` that gains `gap` on a linear model, after any rounding.

    Rounding a multiple of the normal is the shortest way to a given gain in whole grey levels.
    """
    steepness = squared_norm(normal)
    length = torch.where(steepness > TINY, gap / steepness, 0)
    if pixels == "float":
        return length
    levels, slope = position.flatten(1) * 255, normal.flatten(1) * 255
    seen, wanted = levels.round(), gap * 255**2
    one_level = 1 / slope.abs().amax(1).clamp(min=TINY)
    low, high = length / 4, torch.where(length > 0, torch.maximum(length * 8, one_level * 2), 0)
    for _ in range(BISECTIONS):
        middle = low.sqrt() * high.sqrt()
        moved = (slope * middle[:, None]).add_(levels).clamp_(0, 255).round_()
        enough = moved.sub_(seen).mul_(slope).sum(1) >= wanted
        low, high = torch.where(enough, low, middle), torch.where(enough, middle, high)
    return high


@dataclass(frozen=True, kw_only=True)
class BoundaryWalk:
    """Steps to the nearest linearised boundary until the float32 model agrees that it has been crossed."""

    pixels: Pixels
    margin: float
    steps: int
    rivals: int
    overshoot: float
    first_share: float = 1.0
    """How much of the way to the boundary the first step goes."""
    precision: Precision = "float32"
    """Of the backward passes. The logits are always float32's."""

    def __call__(self, model: TunedModel, start: Tensor, goal: Goal) -> Tensor:
        """Return where each image ends. Moves add up unrounded; the model only sees rounded points."""
        positions = start.clone()
        active = torch.arange(len(start), device=start.device)
        size = batch_size(start)
        for step in range(self.steps):
            if not len(active):
                break
            active = torch.cat(
                [self._step(model, positions, goal, rows, step) for rows in active.split(size)]
            )
        return quantize(positions, self.pixels)

    def nearest_boundary(
        self, point: Tensor, logits: Tensor, goal: Goal, rivals: int = 1, among: Tensor | slice = ALL
    ) -> tuple[Tensor, Tensor]:
        """For the rows `among`, return the nearest linearised boundary's normal, and the logits to gain."""
        gaps = self._gaps(logits, goal, rivals)[among]
        with fast(point.device):
            normals = torch.stack(
                [torch.autograd.grad(-gap.sum(), point, retain_graph=True)[0][among] for gap in gaps.T], dim=1
            )
        normals, gaps = movable(normals, point.detach()[among, None]), gaps.detach()
        nearest = (gaps / normals.flatten(2).norm(dim=2).clamp(min=TINY)).argmin(1)
        rows = torch.arange(len(gaps), device=point.device)
        return normals[rows, nearest], gaps[rows, nearest]

    def retreat(self, model: TunedModel, positions: Tensor, origins: Tensor, goal: Goal) -> Tensor:
        """Move points that are past the boundary straight back towards `origins`, to where it should be."""
        normal, gap = self.nearest_boundary(*self._evaluate(model, positions), goal)
        change = positions - origins
        slope = (normal * change).flatten(1).sum(1)
        share = torch.where(slope > TINY, -gap / slope, 0).clamp_(0, LONGEST_RETREAT)
        return positions - change * per_image(share)

    def _gaps(self, logits: Tensor, goal: Goal, rivals: int) -> Tensor:
        return self.margin + 2 * tolerance(logits)[:, None] - goal.leads(logits, rivals)

    def _rivals_needed(self, logits: Tensor, goal: Goal, step: int) -> Tensor:
        """Return how many backward passes each image's step takes: none once it is past the boundary."""
        gaps = self._gaps(logits, goal, self.rivals)
        needed = torch.full_like(goal.classes, gaps.shape[1])
        if step and gaps.shape[1] > 1:
            needed.masked_fill_(gaps[:, 1] > OUT_OF_REACH * gaps[:, 0], 1)
        return needed * (goal.margin(logits) < self.margin + tolerance(logits))

    def _step(self, model: TunedModel, positions: Tensor, goal: Goal, rows: Tensor, step: int) -> Tensor:
        """Move those of `rows` that are not yet past the boundary, and return them."""
        point, logits = self._evaluate(model, positions[rows])
        needed = self._rivals_needed(logits.detach(), goal[rows], step)
        counts = Counter(needed.tolist())  # The one time in a step that the host waits for the device.
        skips_idle_rows = model.probe(point).skips_idle_rows(self._arithmetic)
        for rivals in counts.keys() - {0}:
            among = true_positions(needed == rivals, counts[rivals])
            group = rows[among]
            if not skips_idle_rows and len(group) * (1 + rivals) < len(rows) * rivals:
                # Another forward pass costs less than taking the other images through the backward ones.
                normal, gap = self.nearest_boundary(
                    *self._evaluate(model, positions[group]), goal[group], rivals
                )
            else:
                normal, gap = self.nearest_boundary(point, logits, goal[rows], rivals, among)
            # A ReLU network bends away from its tangent, so stragglers aim further and further past it.
            aim = gap * (1 + self.overshoot) + STRAGGLER_PUSH * step * tolerance(logits[among])
            if step == 0:
                aim *= self.first_share
            move = normal * per_image(step_length(positions[group], normal, aim, self.pixels))
            positions[group] = (positions[group] + move).clamp_(0, 1)
        return rows[true_positions(needed > 0, len(rows) - counts[0])]

    def _evaluate(self, model: TunedModel, positions: Tensor) -> tuple[Tensor, Tensor]:
        point = quantize(positions, self.pixels).detach().requires_grad_()
        return point, model(point, self._arithmetic)

    @property
    def _arithmetic(self) -> Arithmetic:
        return "float32" if self.precision == "float32" else "mixed"

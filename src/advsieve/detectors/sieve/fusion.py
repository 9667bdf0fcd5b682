"""From each signal's own scale to one that all share: how rare the value is among harmless images."""

import math

import torch
from torch import Tensor, nn

from advsieve.detectors.sieve.pattern import KINDS

KNOTS = 7
TAIL_IMAGES = 20
DISCOUNTS = {"saved_pattern": 0.5, "confidence": 0.5}
"""The first also rises on every JPEG, and the second helps only where the patterns are strong already."""


class Evidence(nn.Module):
    """Gives `weight` x -log p: linear between a few quantiles, then an exponential tail that never ties."""

    knots: Tensor
    heights: Tensor

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight
        self.register_buffer("knots", torch.arange(KNOTS + 1, dtype=torch.float64))
        self.register_buffer("heights", torch.arange(KNOTS + 1, dtype=torch.float64))

    def fit(self, harmless: Tensor) -> None:
        harmless = harmless.to(self.knots)
        rarest = min(0.2, TAIL_IMAGES / len(harmless))
        heights = -math.log(rarest) * (torch.arange(1, KNOTS + 1).to(harmless) / KNOTS).square()
        knots = harmless.quantile(1 - (-heights).exp())
        excess = (harmless - knots[-1]).clamp(min=0).sum() / (rarest * len(harmless))
        # Ties among the harmless values would make a segment vertical.
        self.knots = torch.cat([knots, knots[-1:] + excess]) + 1e-6 * torch.arange(KNOTS + 1).to(knots)
        self.heights = torch.cat([heights, heights[-1:] + 1])

    def forward(self, values: Tensor) -> Tensor:
        values = values.double().contiguous()
        upper = torch.searchsorted(self.knots, values.detach()).clamp(1, len(self.knots) - 1)
        share = (values - self.knots[upper - 1]) / (self.knots[upper] - self.knots[upper - 1])
        linear = torch.lerp(self.heights[upper - 1], self.heights[upper], share)
        return self.weight * torch.where(share < 0, self.heights[0] / (1 - share.clamp(max=0)), linear)


def join(evidence: Tensor) -> Tensor:
    """Return Fisher's sum of N x signals, so that no signal can clear what another flags.

    The patterns come from one network and rise together, so only the strongest of them counts.
    """
    return evidence[:, : len(KINDS)].amax(1) + evidence[:, len(KINDS) :].sum(1)

"""From each signal's own scale to one that all share, and from there to one score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from advsieve.detectors.sieve.pattern import KINDS

KNOTS = 7
TAIL_IMAGES = 20
LEAK = 0.1
"""How much evidence counts below its floor. It keeps scores from tying, and keeps their gradient."""


class Evidence(nn.Module):
    """Gives -log of the share of harmless images that reach a value.

    It is linear between a few quantiles, and beyond them follows an exponential tail that never ties.
    """

    knots: Tensor
    heights: Tensor

    def __init__(self) -> None:
        super().__init__()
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
        return torch.where(share < 0, self.heights[0] / (1 - share.clamp(max=0)), linear)


@dataclass(frozen=True)
class Fusion:
    """The score is the highest of several weighted sums, so no signal can clear what another flags.

    Attributes:
        routes: The weights of each sum. One route holds the signals that one kind of attack raises.
        floors: The evidence up to which a signal hardly counts, since harmless edits reach as much.
    """

    routes: Sequence[Mapping[str, float]]
    floors: Mapping[str, float] = field(default_factory=dict)

    def reads(self, signal: str) -> bool:
        return any(signal in route for route in self.routes)

    def parts(self, evidence: Mapping[str, Tensor]) -> Tensor:
        """Return N x signals: each one's part in the image's highest sum. Absent signals add nothing."""
        values = torch.stack(list(evidence.values()), 1)
        floors = values.new_tensor([self.floors.get(name, 0.0) for name in evidence])
        weights = values.new_tensor([[route.get(name, 0.0) for name in evidence] for route in self.routes])
        counted = torch.maximum(LEAK * values, values - (1 - LEAK) * floors)
        return counted * weights[(counted @ weights.T).argmax(1)]


FUSIONS = {
    # Chosen on validation images of CIFAR-10 and ImageNet together.
    "routes": Fusion(
        [
            {"alignment": 0.9, "margin": 0.6, "faint_pattern": 0.5, "doubt": 0.5},  # Minimal attacks.
            {"strong_pattern": 1.2, "alignment": 0.45, "disagreement": 0.45, "doubt": 0.5},  # Sign steps.
            {"saved_pattern": 1.5, "disagreement": 1.05, "confidence": 1},  # Compressed ones, and patches.
            {"coarse_pattern": 1.05, "disagreement": 0.45, "doubt": 0.35},  # Smooth changes.
            {"unusual_pattern": 1.5, "margin": 1.5},  # Sparse changes, and searches by queries.
        ],
        {
            "strong_pattern": 1.2,
            "unusual_pattern": 2.4,
            "saved_pattern": 3.8,
            "alignment": 1.4,
            "margin": 1.3,
        },
    ),
    # Fisher's sum. The patterns come from one network and rise together, so only the strongest counts.
    "sum": Fusion(
        [
            {kind: 0.5 if kind == "saved_pattern" else 1, "alignment": 1, "margin": 1, "confidence": 0.5}
            for kind in KINDS
        ]
    ),
}

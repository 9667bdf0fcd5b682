"""A small network that reads the image at half its size, where a smooth change becomes a fine one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from advsieve.detectors.sieve.pattern import blocks, log_energy, pair_losses, spread_bands
from advsieve.detectors.sieve.windows import WINDOW, apply_filters, weighted_windows, whitening_filters
from advsieve.training.pairs import random_symmetry

WIDTH = 48


class CoarseNetwork(nn.Module):
    """Gives a logit for every block of pixels. Halving averages away most traces of rounding and edits."""

    whitening: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        taps = channels * WINDOW**2
        self.register_buffer("whitening", torch.zeros(taps, taps))
        self.bands = spread_bands(channels)
        self.blocks = blocks(len(self.bands), WIDTH, (1, 3), 1)

    def prime(self, tiles: Tensor) -> None:
        windows = weighted_windows(functional.avg_pool2d(tiles.float(), 2))
        self.whitening.copy_(whitening_filters(windows, windows.new_ones(tiles.shape[1], WINDOW**2)))

    def forward(self, levels: Tensor) -> Tensor:
        with torch.autocast(levels.device.type, enabled=False):
            halved = functional.avg_pool2d(levels, 2).contiguous(memory_format=torch.channels_last)
            bands = log_energy(apply_filters(halved, self.bands @ self.whitening), 2)
        logits: Tensor = self.blocks(bands)
        return logits.float()


def tell_coarse(network: nn.Module, columns: Sequence[Tensor], draws: Tensor | None) -> tuple[Tensor, Tensor]:
    """The one column holds pairs of a harmless and a harmful tile."""
    assert draws is not None
    levels = random_symmetry(torch.cat(columns[0].float().unbind(1)), draws.repeat(2, 1))
    harmless, harmful = network(levels).mean((2, 3)).chunk(2)
    return pair_losses(harmless, harmful[:, 0])

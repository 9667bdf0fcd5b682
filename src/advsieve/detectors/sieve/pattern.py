"""A small network that tells a structured change from white noise, compression and resizing."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from advsieve.detectors.sieve.predictor import Predictor, Residual
from advsieve.detectors.sieve.windows import WINDOW, apply_filters, whitening_filters
from advsieve.training.pairs import random_symmetry

KINDS = ("faint_pattern", "strong_pattern", "unusual_pattern", "saved_pattern")
BLOCK = 4
FAINT = 1.2
"""The root mean square, in grey levels, up to which a change counts as faint."""
FALSE_ALARM_COST = 2


class MeanSquare(torch.autograd.Function):
    """Each whole block's mean square. Its gradient takes one pass over the values, and autograd's four."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, block: int) -> Tensor:
        ctx.save_for_backward(values)
        ctx.block = block
        return functional.avg_pool2d(values.square(), block)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (values,), block = ctx.saved_tensors, ctx.block
        tiles = values.unflatten(3, (-1, block)).unflatten(2, (-1, block))
        slopes = gradient.contiguous(memory_format=torch.channels_last) * (2 / block**2)
        return (tiles * slopes[:, :, :, None, :, None]).flatten(4).flatten(2, 3), None


def log_energy(responses: Tensor, block: int = BLOCK) -> Tensor:
    height, width = (side - side % block for side in responses.shape[2:])
    energy: Tensor = MeanSquare.apply(responses[..., :height, :width].float(), block)
    return (energy + 0.03).log()


def spread_bands(channels: int) -> nn.Parameter:
    """Return mixtures of the whitening filters that start out as an even choice among them."""
    taps = channels * WINDOW**2
    return nn.Parameter(torch.eye(taps)[torch.linspace(channels, taps - 1, 16 * channels).long()])


def blocks(inputs: int, width: int, kernels: Sequence[int], outputs: int) -> nn.Sequential:
    layers = nn.Sequential(nn.BatchNorm2d(inputs))
    for kernel in kernels:
        convolution = nn.Conv2d(inputs, width, kernel, padding=kernel // 2, bias=False)
        layers.extend([convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)])
        inputs = width
    return layers.append(nn.Conv2d(width, outputs, 1))


class PatternNetwork(nn.Module):
    """Gives a logit of each of `KINDS` for every block of pixels, so that hard kinds do not blunt easy ones.

    It reads the logarithms of filters' energies. Their differences are the shape of the local spectrum
    whatever its size, which an ordinary convolutional network takes far longer to find.
    """

    whitening: Tensor

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        taps, traces = channels * WINDOW**2, 16
        self.register_buffer("whitening", torch.zeros(taps, taps))
        self.bands = spread_bands(channels)
        self.traces = nn.Sequential(
            nn.Conv2d(2 * channels, traces, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(traces, traces, 3, padding=1),
        )
        self.blocks = blocks(len(self.bands) + traces + 2 * channels, width, (1, 3, 1), len(KINDS))

    def prime(self, windows: Tensor) -> None:
        seen = windows.new_ones(windows.shape[1] // WINDOW**2, WINDOW**2)
        self.whitening.copy_(whitening_filters(windows, seen))

    def forward(self, levels: Tensor, residual: Residual) -> Tensor:
        with torch.autocast(levels.device.type, enabled=False):
            levels = levels.contiguous(memory_format=torch.channels_last)
            bands = log_energy(apply_filters(levels, self.bands @ self.whitening))
        error, spread = residual.error / residual.spread, residual.spread.log()
        findings = torch.cat([error / (1 + error.abs()).sqrt(), spread], 1)
        traces = log_energy(self.traces(findings.contiguous(memory_format=torch.channels_last)))
        sizes = functional.avg_pool2d(torch.cat([(error.square() + 0.3).log(), spread], 1), BLOCK)
        logits: Tensor = self.blocks(torch.cat([bands, traces, sizes], 1))
        return logits.float()


def tell_patterns(
    predictor: Predictor, network: nn.Module, columns: Sequence[Tensor], draws: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The columns hold pairs of a harmless and a harmful tile, and their special kinds."""
    assert draws is not None
    harmless, harmful = columns[0].float().unbind(1)
    is_strong = (harmful - harmless).square().mean((1, 2, 3)) > FAINT**2
    levels = random_symmetry(torch.cat([harmless, harmful]), draws.repeat(2, 1))
    with torch.no_grad():
        residual = predictor(levels)
    clean, changed = network(levels, residual).mean((2, 3)).chunk(2)
    changed = changed.gather(1, torch.where(columns[1] < 0, is_strong.long(), columns[1])[:, None])[:, 0]
    return pair_losses(clean, changed)


def pair_losses(harmless: Tensor, harmful: Tensor) -> tuple[Tensor, Tensor]:
    """Return each pair's loss and accuracy, from all its harmless tile's logits and one of the other's."""
    losses = (FALSE_ALARM_COST * functional.softplus(harmless).mean(1) + functional.softplus(-harmful)) / 2
    return losses, ((harmless.amax(1) <= 0).float() + (harmful > 0).float()) / 2

"""What each value of a clean image should be, given all the values around it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from advsieve.detectors.sieve.windows import RIM, WINDOW, apply_filters, whitening_filters
from advsieve.training.pairs import random_symmetry

TAIL = 6
"""The degrees of freedom of the errors' Student distribution."""
LEAST_SPREAD = 0.3
"""In grey levels: about the error of rounding to them."""


class Residual(NamedTuple):
    """Each value's error and expected spread, in grey levels. Values without a whole window have none."""

    error: Tensor
    spread: Tensor

    def surprise(self) -> Tensor:
        """Return the slope of the negative log-likelihood in each value."""
        return (TAIL + 1) * self.error / (TAIL * self.spread.square() + self.error.square())


class Predictor(nn.Module):
    """A least-squares filter and a small correction, both blind to the value itself and to brightness.

    The window includes the pixel's other channels, which in photographs give it away almost exactly.
    """

    whitening: Tensor
    least_squares: Tensor

    def __init__(self, channels: int, width: int = 20) -> None:
        super().__init__()
        taps = channels * WINDOW**2
        self.register_buffer("whitening", torch.zeros(channels, taps, taps))
        self.register_buffer("least_squares", torch.zeros(channels, 1, taps))
        self.correction = nn.Parameter(torch.zeros(channels, 1, taps))
        self.filters = nn.Parameter(torch.randn(channels, width, taps) / taps**0.5)
        self.direct = nn.Parameter(torch.randn(channels, width, width) / (2 * width) ** 0.5)
        self.rectified = nn.Parameter(torch.randn(channels, width, width) / (2 * width) ** 0.5)
        self.hidden_bias = nn.Parameter(torch.zeros(channels, width, 1))
        self.head = nn.Parameter(torch.zeros(channels, 2, width))
        self.head_bias = nn.Parameter(torch.zeros(channels, 2, 1))

    def prime(self, windows: Tensor) -> None:
        """Solve the linear part on clean `windows`, and whiten the rest, which then learns in seconds."""
        channels = len(self.whitening)
        for channel in range(channels):
            seen = windows.new_ones(channels, WINDOW**2)
            seen[channel, WINDOW**2 // 2] = 0
            own = torch.zeros_like(seen)
            own[channel] = 1 - seen[channel] * WINDOW**2 / (WINDOW**2 - 1)
            filters = whitening_filters(windows, seen)
            self.whitening[channel] = filters
            self.least_squares[channel] = (
                own.flatten() - (windows @ own.flatten()) @ windows @ filters.T @ filters
            )

    def forward(self, levels: Tensor) -> Residual:
        count, channels, height, width = levels.shape
        with torch.autocast(levels.device.type, enabled=False):  # Errors are a thousandth of the values.
            linear = self.least_squares + self.correction @ self.whitening
            filters = torch.cat([linear, self.filters @ self.whitening], 1)
            responses = apply_filters(levels.contiguous(), filters).flatten(2).unflatten(1, (channels, -1))
            error, context = responses[:, :, 0], responses[:, :, 1:]
            hidden = (
                (self.direct @ context).add_(self.rectified @ context.abs()).add_(self.hidden_bias).relu_()
            )
            shift, spread = (self.head @ hidden + self.head_bias).unbind(2)
        shape = count, channels, height - 2 * RIM, width - 2 * RIM
        return Residual(
            (error - shift).reshape(shape), (LEAST_SPREAD + functional.softplus(spread)).view(shape)
        )


def predict_values(
    network: nn.Module, columns: Sequence[Tensor], draws: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The share of values that are predicted to the grey level stands in for an accuracy."""
    images = columns[0] if draws is None else random_symmetry(columns[0], draws)
    error, spread = network(images.float())
    losses = spread.log() + (TAIL + 1) / 2 * torch.log1p((error / spread).square() / TAIL)
    return losses.mean((1, 2, 3)), (error.abs() < 0.5).float().mean((1, 2, 3))

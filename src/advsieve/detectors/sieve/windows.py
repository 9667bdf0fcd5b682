"""The 5 x 5 windows of clean images, whose statistics give sieve's first layers their scale."""

import torch
from torch import Tensor
from torch.nn import functional

WINDOW = 5
RIM = WINDOW // 2


def weighted_windows(levels: Tensor) -> Tensor:
    """Return one row a window, weighted so that edges do not decide a fit and `rows.T @ rows` is a mean."""
    windows = functional.unfold(levels.double(), WINDOW).mT.flatten(0, 1).unflatten(1, (-1, WINDOW**2))
    windows = (windows - windows.mean(2, keepdim=True)).flatten(1)
    weights = (windows.square().mean(1, keepdim=True) + 25).rsqrt()
    rows: Tensor = windows * weights / weights.norm()
    return rows


def whitening_filters(windows: Tensor, seen: Tensor) -> Tensor:
    """Return filters with uncorrelated responses of unit size, as rows, from the quietest to the loudest.

    Each sums to 0 over a channel, and reads only the taps where `seen`, channels x taps, is 1.
    """
    centring = torch.block_diag(*(row.diag() - row.outer(row) / row.sum() for row in seen))
    variances, axes = torch.linalg.eigh((windows @ centring).T @ (windows @ centring))
    filters: Tensor = (centring @ axes * (variances.clamp(min=0) + 0.01).rsqrt()).T
    return filters


def apply_filters(levels: Tensor, filters: Tensor) -> Tensor:
    """Return the responses to rows of taps, at every pixel that has a whole window."""
    return functional.conv2d(levels - 128, filters.reshape(-1, levels.shape[1], WINDOW, WINDOW))

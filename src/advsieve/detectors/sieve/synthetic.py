"""Pairs of a harmless and a harmful tile, built from clean tiles and from real attacks' changes."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from advsieve.detectors.sieve.harmless import harmless_change, log_uniform, rounded
from advsieve.detectors.sieve.pattern import KINDS
from advsieve.features import jpeg_compress

Field = NDArray[np.float32]

SAVED, SYNTHETIC, PERIOD = 1, 3, 12
"""Of every twelve pairs, one is saved as JPEG after the change, and three have a synthetic perturbation."""
EDITED_SHARE, NOISY_SHARE = 0.5, 0.3


def root_mean_square(values: Field) -> float:
    return max(float(np.sqrt(np.square(values).mean())), 1e-9)


@cache
def frequencies(height: int, width: int) -> tuple[Field, Field]:
    return scipy.fft.fftfreq(height).astype(np.float32)[:, None], scipy.fft.rfftfreq(width).astype(np.float32)


def band_noise(draw: Generator, shape: tuple[int, ...], highest: float = 0.35, greyest: float = 10) -> Field:
    """Return noise in a random band of frequencies, stretched along a random axis, with random colours.

    The band's centre is at most `highest` cycles a pixel, and its brightness up to `greyest` times stronger.
    """
    down, across = frequencies(*shape[1:])
    stretch = log_uniform(draw, 1 / 8, 8) if draw.random() < 0.3 else 1.0
    distance = np.hypot(down * max(1, stretch), across * max(1, 1 / stretch))
    centre = draw.uniform(0.03, highest)
    gain = np.exp(-np.square((distance - centre) / (centre * draw.uniform(0.3, 1))))
    spectrum = draw.standard_normal((2, shape[0], *gain.shape), np.float32) * gain
    field = scipy.fft.irfft2(spectrum[0] + 1j * spectrum[1], shape[1:])
    field += field.mean(0) * log_uniform(draw, 0.01, greyest)
    return np.asarray(field / root_mean_square(field), np.float32)


def scaled(draw: Generator, field: Field, low: float, high: float) -> Field:
    """Return `field` with a root mean square of between `low` and `high` grey levels."""
    return field * np.float32(log_uniform(draw, low, high) / root_mean_square(field))


def synthetic_perturbation(draw: Generator, shape: tuple[int, ...]) -> Field:
    if draw.random() < 0.25:  # Like an attack on a network of another kind.
        return scaled(draw, gradient_like_change(draw, shape), 3, 8)
    field, kind = band_noise(draw, shape), draw.random()
    if kind < 0.2:  # A few large changes.
        cut = np.quantile(np.abs(field), 1 - log_uniform(draw, 0.0005, 0.02))
        return np.asarray(np.sign(field) * (np.abs(field) >= cut) * log_uniform(draw, 30, 200), np.float32)
    if kind < 0.5:
        field = np.sign(field)
    elif kind < 0.8:  # Stronger in some places than in others.
        field = field * np.square(band_noise(draw, (1, *shape[1:])))
    return scaled(draw, field, 0.6, 10)


def gradient_like_change(draw: Generator, shape: tuple[int, ...]) -> Field:
    """Return what stands in for a real attack where there is no target: nearly white, and often clipped."""
    field = band_noise(draw, shape) + draw.standard_normal(shape, np.float32) * log_uniform(draw, 0.3, 2)
    field += (field.mean(0) - field) * draw.uniform(-1, 0.5)
    field = field.clip(*np.array([-1, 1]) * log_uniform(draw, 0.1, 5) * root_mean_square(field))
    return scaled(draw, field.astype(np.float32), 0.5, 8)


def recoloured(draw: Generator, tile: Tensor) -> Tensor:
    """Return another image with the same noise: its negative, or with its channels reversed."""
    tile = 255 - tile if draw.random() < 0.5 else tile
    return tile.flip(0) if draw.random() < 0.5 else tile


def add(tile: Tensor, change: Field) -> Tensor:
    return rounded(tile.numpy() + change)


def paired(draw: Generator, tile: Tensor, change: Field, *, is_saved: bool) -> Tensor:
    """Return `tile` without and with `change`, both perhaps edited before and saved as JPEG after.

    The harmless one often carries the same change shuffled into white noise, so size alone tells nothing.
    """
    tile = harmless_change(draw, tile, EDITED_SHARE)
    harmless, is_spotty = tile, np.count_nonzero(change) < 0.025 * change.size
    if not is_spotty and draw.random() < NOISY_SHARE:
        signs = draw.integers(2, size=change.size, dtype=np.int8) * 2 - 1
        harmless = add(tile, (draw.permutation(change.ravel()) * signs).reshape(change.shape))
    pair = torch.stack([harmless, add(tile, change)])
    return jpeg_compress(pair, int(draw.integers(60, 98))) if is_saved else pair


@dataclass(frozen=True)
class SyntheticPairs:
    """Pairs that are decided by `seed` and their position. `changes` are real attacks' on `sources`."""

    tiles: Tensor
    sources: Tensor
    changes: Tensor
    count: int
    seed: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, positions: Tensor, /) -> Tensor:
        return torch.stack(list(map(self.pair, positions.tolist())))

    def special_kinds(self) -> Tensor:
        """Return each pair's place in `KINDS`, or -1 where that goes by the size of its change."""
        turns = [KINDS.index("saved_pattern")] * SAVED + [KINDS.index("unusual_pattern")] * SYNTHETIC
        return torch.tensor(turns + [-1] * (PERIOD - len(turns)))[torch.arange(self.count) % PERIOD]

    def pair(self, position: int) -> Tensor:
        draw, turn = np.random.default_rng([self.seed, position]), position % PERIOD
        tile = self.tiles[int(draw.integers(len(self.tiles)))]
        if SAVED <= turn < SAVED + SYNTHETIC:
            change = synthetic_perturbation(draw, tile.shape)
        elif not len(self.changes):
            change = gradient_like_change(draw, tile.shape)
        else:
            row = int(draw.integers(len(self.changes)))
            change = self.changes[row].numpy().astype(np.float32)
            if draw.random() < 0.3:
                tile = self.sources[row]
            else:  # On another image, and with other colours, so that neither can be learnt by heart.
                change = np.rot90(change[draw.permutation(len(change))], int(draw.integers(4)), (1, 2))
                change = change * np.float32(draw.choice([-1, 1]) * log_uniform(draw, 0.7, 2))
                tile = recoloured(draw, tile)
        if turn < SAVED:  # Only a strong attack outlives JPEG.
            change = scaled(draw, change, 3, 10)
        return paired(draw, tile, change, is_saved=turn < SAVED)


@dataclass(frozen=True)
class CoarsePairs(SyntheticPairs):
    """Pairs whose change is smooth, or a real attack's that is strong enough to show at half the size."""

    def pair(self, position: int) -> Tensor:
        draw = np.random.default_rng([self.seed, position, 1])
        tile = recoloured(draw, self.tiles[int(draw.integers(len(self.tiles)))])
        if len(self.changes) and draw.random() < 0.25:
            change = self.changes[int(draw.integers(len(self.changes)))].numpy().astype(np.float32)
            change = scaled(draw, change[draw.permutation(len(change))], 3, 10)
        else:
            change = scaled(draw, band_noise(draw, tile.shape, highest=0.2, greyest=2), 1.5, 6)
        return paired(draw, tile, change, is_saved=draw.random() < 0.15)

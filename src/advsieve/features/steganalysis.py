"""Co-occurrences of pixel residuals: the spatial rich model (SRM) and SPAM, each pixel with a weight.

A colour image gives the mean of its channels' features.
"""

import numpy as np
import torch
from torch import Tensor

from advsieve.errors import require
from advsieve.features.kernels import Array, as_array, kernel, run_in_chunks
from advsieve.features.rich_layout import BINS, Family, families, merged_bins
from advsieve.pixels import as_float, check_images

SMALLEST_SIDE = 8
SPAM_FEATURES, SRM_FEATURES = 686, 34671
_UNIT = 2.0**-60
"""Weights are counted in whole multiples of this, since integers add faster than floats."""
_LANES = 4


@kernel
def _residuals(plane: Array, filters: Array) -> Array:
    side = filters.shape[1]
    height, width = plane.shape[0] - side + 1, plane.shape[1] - side + 1
    residuals = np.zeros((len(filters), height, width), np.float32)
    for which, down, right in np.ndindex(filters.shape):
        tap = np.float32(filters[which, down, right])
        if tap:
            for row in range(height):
                source, sums = plane[row + down, right:], residuals[which, row]
                for column in range(width):
                    sums[column] += tap * source[column]
    return residuals.reshape(len(filters), -1)


@kernel
def _run_weights(weights: Array, stride: int) -> Array:
    """Return each run of four's largest weight in `_UNIT`, by its first pixel: 0 if it wraps round a row."""
    flat, width = weights.ravel(), weights.shape[1]
    runs = np.zeros(len(flat) - 3 * stride, np.float32)
    for start in range(len(runs)):
        if stride > 1 or start % width < width - 3:
            runs[start] = max(
                flat[start], flat[start + stride], flat[start + 2 * stride], flat[start + 3 * stride]
            )
    return (runs / (_UNIT * max(runs.astype(np.float64).sum(), 1e-30))).astype(np.int64)


@kernel
def _extremes(levels: Array, members: int, low: Array, high: Array) -> None:
    """Fill `low` and `high` with the minimum and maximum over the rows whose bits `members` has."""
    low[:], high[:] = 4, 0
    for which in range(len(levels)):
        if members >> which & 1:
            member = levels[which]
            for at in range(len(member)):
                low[at], high[at] = min(low[at], member[at]), max(high[at], member[at])


@kernel
def _count_runs(levels: Array, stride: int, weights: Array, bins: Array, counts: Array) -> None:
    """Fill `counts[0]` with the weight of the runs in each bin. `bins` and its other rows are scratch."""
    second, third, fourth = levels[stride:], levels[2 * stride :], levels[3 * stride :]
    for at in range(len(weights)):
        bins[at] = 125 * levels[at] + 25 * second[at] + 5 * third[at] + fourth[at]
    counts[:] = 0
    # Histograms are filled in turn, so that equal neighbours do not wait on one counter.
    turns = len(weights) // _LANES
    for turn in range(turns):
        for lane in range(_LANES):
            counts[lane, bins[_LANES * turn + lane]] += weights[_LANES * turn + lane]
    for at in range(_LANES * turns, len(weights)):
        counts[0, bins[at]] += weights[at]
    for lane in range(1, _LANES):
        for at in range(BINS):
            counts[0, at] += counts[lane, at]


@kernel
def _count_rich(
    plane: Array, weights: Array, filters: Array, steps: Array, scans: Array, shares: Array, out: Array
) -> None:
    border = filters.shape[1] // 2
    inner = np.ascontiguousarray(weights[border:-border, border:-border])
    strides = (1, inner.shape[1])
    run_weights = (_run_weights(inner, strides[0]), _run_weights(inner, strides[1]))
    residuals = _residuals(plane, filters)
    size = residuals.shape[1]
    levels = np.empty(residuals.shape, np.uint8)
    low, high, bins = np.empty(size, np.uint8), np.empty(size, np.uint8), np.empty(size, np.uint16)
    counts = np.empty((2, _LANES, BINS), np.int64)
    for number, step in enumerate(steps):
        near, far = np.float32(step / 2), np.float32(1.5 * step)
        for which in range(len(filters)):
            for at in range(size):  # Rounded half away from zero, cut at 2, and moved to start at 0.
                value = residuals[which, at]
                levels[which, at] = (
                    np.int16(value > -far) + (value > -near) + (value >= near) + (value >= far)
                )
        for scan in range(len(scans)):
            submodel, vertical, members = scans[scan]
            if scan == 0 or members != scans[scan - 1, 2]:
                _extremes(levels, members, low, high)
            _count_runs(low, strides[vertical], run_weights[vertical], bins, counts[0])
            lows = highs = counts[0, 0]
            if members & (members - 1):  # A lone residual is its own maximum.
                _count_runs(high, strides[vertical], run_weights[vertical], bins, counts[1])
                highs = counts[1, 0]
            total = out[number, submodel]
            for at in range(BINS):  # A maximum is the minimum of the negative image.
                total[at] += shares[scan] * _UNIT * (lows[at] + highs[BINS - 1 - at])


@kernel
def _count_spam(plane: Array, weights: Array, out: Array) -> None:
    height, width = plane.shape
    for number, (down, right) in enumerate(((0, 1), (1, 0), (1, 1), (1, -1))):
        counts, total = np.zeros((7, 7, 7)), 1e-30
        for row in range(height - 3 * down):
            for column in range(max(0, -3 * right), width - max(0, 3 * right)):
                first, second = plane[row, column], plane[row + down, column + right]
                third, fourth = (
                    plane[row + 2 * down, column + 2 * right],
                    plane[row + 3 * down, column + 3 * right],
                )
                weight = np.float64(weights[row, column]) * weights[row + down, column + right]
                weight *= (
                    weights[row + 2 * down, column + 2 * right] * weights[row + 3 * down, column + 3 * right]
                )
                early = int(min(max(first - second, -3), 3) + 3.5)
                middle = int(min(max(second - third, -3), 3) + 3.5)
                late = int(min(max(third - fourth, -3), 3) + 3.5)
                counts[early, middle, late] += weight
                counts[6 - late, 6 - middle, 6 - early] += weight  # The same run, walked backwards.
                total += weight
        out[number // 2] += counts.ravel() / (4 * total)


def _planes(images: Tensor, weights: Tensor | None) -> Array:
    """Return N x C x 2 x H x W: each channel in grey levels, and its weights."""
    check_images(images)
    require(
        min(images.shape[2:]) >= SMALLEST_SIDE,
        f"Steganalysis needs images of at least {SMALLEST_SIDE} pixels.",
    )
    require(weights is None or weights.shape == images.shape, "weights must have the shape of the images.")
    # To a thousandth of a level, so that float32 round-off cannot move a residual across a bin's edge.
    levels = as_float(images.detach()).mul(255 * 1024).round_().div_(1024)
    return as_array(torch.stack([levels, torch.ones_like(levels) if weights is None else weights.float()], 2))


def _rich_family(image: Array, family: Family) -> list[Array]:
    counts = np.zeros((len(family.steps), len(family.is_linear), BINS))
    for plane, weights in image:
        _count_rich(
            plane, weights, family.filters, np.array(family.steps, float), family.scans, family.shares, counts
        )
    return [
        np.bincount(merged_bins(is_linear), submodel) / ((2 if is_linear else 1) * len(image))
        for at_one_step in counts
        for is_linear, submodel in zip(family.is_linear, at_one_step, strict=True)
    ]


def srm_features(images: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return the spatial rich model's features, N x 34,671.

    Fridrich and Kodovsky 2012, "Rich Models for Steganalysis of Digital Images".

    Args:
        images: N x C x H x W, uint8 or float in [0, 1].
        weights: One for each value. A run of four residuals counts as much as the largest of its pixels'.
    """

    def work(chunk: Array, out: Array) -> None:
        for image, row in zip(chunk, out, strict=True):
            np.concatenate([part for family in families() for part in _rich_family(image, family)], out=row)

    features = np.empty((len(images), SRM_FEATURES), np.float32)
    run_in_chunks(work, _planes(images, weights), features, chunk_values=20_000)
    return torch.from_numpy(features).to(images.device)


def spam_features(images: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return the subtractive pixel adjacency model's features, N x 686.

    Pevny, Bas and Fridrich 2010, "Steganalysis by Subtractive Pixel Adjacency Matrix".

    Args:
        images: N x C x H x W, uint8 or float in [0, 1].
        weights: One for each value. A run of four pixels counts as much as the product of theirs.
    """

    def work(chunk: Array, out: Array) -> None:
        for image, row in zip(chunk, out, strict=True):
            for plane, plane_weights in image:
                _count_spam(plane, plane_weights, row.reshape(2, -1))

    features = np.zeros((len(images), SPAM_FEATURES))
    run_in_chunks(work, _planes(images, weights), features, chunk_values=200_000)
    return torch.from_numpy(features / images.shape[1]).float().to(images.device)

"""Histogram equalisation in a sliding window."""

import numpy as np
from torch import Tensor

from advsieve.arguments import Count, checked
from advsieve.features.kernels import Array, kernel, map_planes
from advsieve.pixels import Images

_GROUP = 8  # Neighbours compared in one pass over a strip.
_BYTE_LIMIT = 255 // _GROUP * _GROUP  # Neighbours that a byte can count before it is emptied.
_STRIP = 4096  # Pixels worked on at a time, few enough to stay in the first-level cache.
_VECTOR = 64  # Bytes in the widest vector register.
_CHUNK_COMPARISONS = 1 << 26
_PIXEL_OVERHEAD = 200  # Copying and scaling a pixel takes about as long as this many comparisons.


@checked
def local_histogram_equalize(images: Images, window: Count = 27) -> Tensor:
    """Map each value to floor(255 x the share of its window that is no brighter), channel by channel.

    The uint8 result is that of `skimage.filters.rank.equalize`.

    Args:
        images: N x C x H x W, uint8 or float in [0, 1]. Floats are first rounded to grey levels.
        window: The side of a square, which is cut at the borders.
    """

    def work(planes: Array, out: Array) -> None:
        height, width = planes.shape[1:]
        # An even window reaches one pixel further up and left, as scikit-image's does.
        before_and_after = window // 2, (window - 1) // 2
        reaches = (min(reach, size - 1) for size in (height, width) for reach in before_and_after)
        _equalize_kernel(planes, out, *reaches)

    return map_planes(work, images, _CHUNK_COMPARISONS // (window**2 + _PIXEL_OVERHEAD))


@kernel
def _equalize_kernel(planes: Array, out: Array, up: int, down: int, left: int, right: int) -> None:
    """Count each pixel's brighter neighbours by brute force, which vectorises where a histogram does not.

    A plane is laid out flat with zeros around its rows. Each neighbour then lies at a fixed offset, and the
    zeros, never being brighter, cut the window at the borders.
    """
    _, height, width = planes.shape
    pitch = width + left
    length = (height * pitch + _VECTOR - 1) // _VECTOR * _VECTOR
    origin = up * pitch + left
    offsets = _neighbour_offsets(up, down, left, right, pitch)
    area = np.ones(length, np.int32)
    for y in range(height):
        rows_inside = min(y, up) + 1 + min(height - 1 - y, down)
        for x in range(width):
            area[y * pitch + x] = rows_inside * (min(x, left) + 1 + min(width - 1 - x, right))

    padded = np.zeros(origin + length + down * pitch + right, np.uint8)
    result = np.empty(length, np.uint8)
    recent = np.empty(_STRIP, np.uint8)
    brighter = np.empty(_STRIP, np.int32)
    for index in range(len(planes)):
        for y in range(height):
            _copy(planes[index, y], padded[origin + y * pitch :], width)
        for start in range(0, length, _STRIP):
            size = min(_STRIP, length - start)
            _count_brighter(padded, origin + start, offsets, recent[:size], brighter[:size])
            strip_area, strip_result = area[start:], result[start:]
            for i in range(size):
                strip_result[i] = np.int32(255.0 * (strip_area[i] - brighter[i]) / strip_area[i])
        for y in range(height):
            _copy(result[y * pitch :], out[index, y], width)


@kernel
def _neighbour_offsets(up: int, down: int, left: int, right: int, pitch: int) -> Array:
    # The last group is filled up with the offset 0, which is harmless: no pixel is brighter than itself.
    neighbours = (up + 1 + down) * (left + 1 + right) - 1
    offsets = np.zeros((neighbours + _GROUP - 1) // _GROUP * _GROUP, np.int64)
    filled = 0
    for y in range(-up, down + 1):
        for x in range(-left, right + 1):
            if y or x:
                offsets[filled] = y * pitch + x
                filled += 1
    return offsets


@kernel
def _count_brighter(padded: Array, start: int, offsets: Array, recent: Array, brighter: Array) -> None:
    """Fill `brighter` for the pixels from `start` on. The bytes of `recent` fit more counts in a vector."""
    brighter[:] = 0
    for first in range(0, len(offsets), _BYTE_LIMIT):
        recent[:] = 0
        for group in range(first, min(first + _BYTE_LIMIT, len(offsets)), _GROUP):
            a, b, c, d, e, f, g, h = offsets[group : group + _GROUP]
            for i in range(len(recent)):
                centre, count = padded[np.uint64(start + i)], 0
                # Unsigned indices spare the test for negative ones, which would stop vectorisation.
                for offset in (a, b, c, d, e, f, g, h):
                    count += padded[np.uint64(start + offset + i)] > centre
                recent[i] += count
        for i in range(len(recent)):
            brighter[i] += recent[i]


@kernel
def _copy(source: Array, target: Array, size: int) -> None:
    # Numba's slice assignment is several times slower than this loop.
    for i in range(size):
        target[i] = source[i]

"""The Shannon entropy of an image's distinct values, and the score that EBD builds on it.

Ryu and Choi, "Detection of adversarial attacks based on differences in image entropy".
"""

import math

import numpy as np
import torch
from torch import Tensor

from advsieve.arguments import checked
from advsieve.features.bit_depth import BitDepth, as_lossless_float, top_level
from advsieve.features.kernels import Array, as_array, kernel, run_in_chunks
from advsieve.pixels import Images, check_images

# Entropies are summed as whole multiples of this unit. An integer sum does not depend on the order of its
# terms, so images with the same counts tie exactly, whatever their dtype.
_UNIT = 2.0**-56
_REMEMBERED_COUNTS = 4096
_CHUNK_BYTES = 1 << 20
_LANES = 4  # Histograms filled in turn, so that equal neighbours do not wait on one counter.


def entropy(images: Tensor) -> Tensor:
    """Return each image's entropy in bits, as float64. Channels are pooled, and floats are not binned.

    Args:
        images: N x C x H x W, uint8 or float in [0, 1].
    """
    original, _ = _entropies(images, top=0)
    return torch.from_numpy(original * _UNIT).to(images.device)


@checked
def entropy_difference(images: Images, bit_depth: BitDepth = 7) -> Tensor:
    """Return the bits of entropy that each image loses to `reduce_bit_depth`, as float64 (Ryu and Choi).

    Args:
        images: N x C x H x W, uint8 or float in [0, 1].
        bit_depth: From 1 to 7.
    """
    original, reduced = _entropies(images, top_level(bit_depth))
    return torch.from_numpy(np.abs(original - reduced) * _UNIT).to(images.device)


def _entropies(images: Tensor, top: int) -> Array:
    """Return 2 x N entropies in `_UNIT`: of the images, and of their rounding to the levels 0 to `top`."""
    check_images(images)
    is_float = images.is_floating_point()
    rows = as_array(as_lossless_float(images.detach()) if is_float else images)
    rows = rows.reshape(len(rows), math.prod(rows.shape[1:]))

    def work(chunk: Array, out: Array) -> None:
        # NumPy's vectorised sort is far faster than Numba's. `top` takes the rows' type so that the kernel
        # rounds in the same precision as `reduce_bit_depth`.
        _entropy_kernel(np.sort(chunk) if is_float else chunk, rows.dtype.type(top), out)

    entropies = np.empty((len(rows), 2), np.int64)
    run_in_chunks(work, rows, entropies, _CHUNK_BYTES // rows.itemsize)
    return entropies.T


@kernel
def _entropy_kernel(rows: Array, top: float, out: Array) -> None:
    """Fill `out` with each row's entropy before and after rounding. Rows are uint8, or sorted floats."""
    size = rows.shape[1]
    terms = np.zeros(min(size + 1, _REMEMBERED_COUNTS), np.int64)
    reduced = np.empty(int(top) + 1, np.int64)
    counts = np.empty(_LANES * 256 if rows.itemsize == 1 else size, np.int64)
    for index in range(len(rows)):
        reduced[:] = 0
        if rows.itemsize == 1:
            found = _count_grey_levels(rows[index], top, counts, reduced)
        else:
            found = _count_runs(rows[index], top, counts, reduced)
        out[index, 0] = _entropy_of_counts(counts[:found], size, terms)
        out[index, 1] = _entropy_of_counts(reduced, size, terms)


@kernel
def _count_grey_levels(row: Array, top: float, counts: Array, reduced: Array) -> int:
    """Count a uint8 row into `counts` and its rounding into `reduced`. Return how many counts there are."""
    counts[:] = 0
    turns = len(row) // _LANES
    for turn in range(turns):
        for lane in range(_LANES):
            counts[256 * lane + np.uint8(row[_LANES * turn + lane])] += 1
    for value in row[_LANES * turns :]:
        counts[np.uint8(value)] += 1
    for grey in range(256):
        for lane in range(1, _LANES):
            counts[grey] += counts[256 * lane + grey]
    for grey in range(256):
        reduced[np.uint16(grey * int(top) + 127) // np.uint16(255)] += counts[grey]
    return 256


@kernel
def _count_runs(row: Array, top: float, counts: Array, reduced: Array) -> int:
    """Do the same for a row of sorted floats."""
    # Free of branches, as run ends cannot be predicted. Comparing values, not bits, joins -0.0 to 0.0.
    run, length, previous = 0, 0, row[0]
    for value in row:
        is_new = value != previous
        run += is_new
        length = length * (not is_new) + 1
        counts[np.uint64(run)] = length
        reduced[np.uint8(np.rint(value * top))] += 1
        previous = value
    return run + 1


@kernel
def _entropy_of_counts(counts: Array, size: int, terms: Array) -> int:
    """Sum -p log2 p in `_UNIT`. `terms` remembers the term of each small count, to spare logarithms."""
    total = 0
    for count in counts:
        remembered = count < len(terms)
        term = terms[np.uint64(count)] if remembered else 0
        if (term == 0) & (count > 0):
            term = round(count / size * math.log2(size / count) / _UNIT)
            if remembered:
                terms[count] = term
        total += term
    return total

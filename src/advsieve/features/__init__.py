"""Pure functions of image batches: N x C x H x W tensors, uint8 or float in [0, 1]."""

from advsieve.features.bit_depth import reduce_bit_depth
from advsieve.features.equalization import global_histogram_equalize, tiled_histogram_equalize
from advsieve.features.filters import Filter, high_pass
from advsieve.features.local_equalization import local_histogram_equalize
from advsieve.features.shannon import entropy, entropy_difference

__all__ = [
    "Filter",
    "entropy",
    "entropy_difference",
    "global_histogram_equalize",
    "high_pass",
    "local_histogram_equalize",
    "reduce_bit_depth",
    "tiled_histogram_equalize",
]

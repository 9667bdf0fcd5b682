"""Pure functions of image batches: N x C x H x W tensors, uint8 or float in [0, 1]."""

from advsieve.features.bit_depth import reduce_bit_depth
from advsieve.features.equalization import global_histogram_equalize, tiled_histogram_equalize
from advsieve.features.filters import Filter, high_pass
from advsieve.features.local_equalization import local_histogram_equalize
from advsieve.features.resaving import jpeg_compress, resample
from advsieve.features.shannon import entropy, entropy_difference
from advsieve.features.smoothing import deflect_pixels, float_non_local_means, median_smooth, non_local_means
from advsieve.features.steganalysis import spam_features, srm_features

__all__ = [
    "Filter",
    "deflect_pixels",
    "entropy",
    "entropy_difference",
    "float_non_local_means",
    "global_histogram_equalize",
    "high_pass",
    "jpeg_compress",
    "local_histogram_equalize",
    "median_smooth",
    "non_local_means",
    "reduce_bit_depth",
    "resample",
    "spam_features",
    "srm_features",
    "tiled_histogram_equalize",
]

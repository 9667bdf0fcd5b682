"""Histogram equalisation of whole channels and of tiles: the alternatives to a sliding window."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from advsieve.arguments import Count, Positive, checked
from advsieve.features.kernels import Array, map_planes
from advsieve.pixels import Images

_CHUNK_VALUES = 1 << 20


def global_histogram_equalize(images: Tensor) -> Tensor:
    """Map each value to floor(255 x the share of its channel that is no brighter), as uint8.

    Args:
        images: N x C x H x W, uint8 or float in [0, 1].
    """

    def work(planes: Array, out: Array) -> None:
        for plane, result in zip(planes, out, strict=True):
            table = np.bincount(plane.ravel()).cumsum() * 255 // plane.size
            table.astype(np.uint8).take(plane, out=result)

    return map_planes(work, images, _CHUNK_VALUES)


def soft_equalize(images: Tensor, window: int) -> Tensor:
    """Return a differentiable likeness of equalised float `images`: each window is taken to be logistic."""

    def window_mean(values: Tensor) -> Tensor:
        for side in ((window | 1, 1), (1, window | 1)):
            values = functional.avg_pool2d(
                values, side, 1, (side[0] // 2, side[1] // 2), count_include_pad=False
            )
        return values

    mean = window_mean(images)
    spread = ((window_mean(images.square()) - mean.square()).clamp(min=0) + 255.0**-2).sqrt()
    return (1.8 * (images - mean) / spread).sigmoid()


@checked
def tiled_histogram_equalize(images: Images, window: Count, clip_limit: Positive = 40.0) -> Tensor:
    """Apply OpenCV's CLAHE to each channel. Returns uint8.

    Args:
        images: N x C x H x W, uint8 or float in [0, 1].
        window: About how many pixels a tile has along each side.
        clip_limit: A tile's histogram is clipped at this multiple of its mean height. The default is
            OpenCV's.
    """
    import cv2

    def work(planes: Array, out: Array) -> None:
        rows, columns = (max(1, round(size / window)) for size in planes.shape[1:])
        # Nothing is clipped from 256 up, and a huge limit would overflow OpenCV's integers.
        clahe = cv2.createCLAHE(min(clip_limit, 256.0), (columns, rows))
        for index, plane in enumerate(planes):
            out[index] = clahe.apply(plane)

    # OpenCV's own threads would come on top of ours, and ignore torch's limit.
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        return map_planes(work, images, _CHUNK_VALUES)
    finally:
        cv2.setNumThreads(opencv_threads)

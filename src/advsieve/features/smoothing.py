"""Denoisers that detectors compare an image with."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from advsieve.arguments import Count, Positive, checked
from advsieve.features.kernels import Array, as_array
from advsieve.pixels import Images, as_float, as_uint8, check_images
from advsieve.randomness import image_generators


def map_images(function: Callable[[Array], Array], images: Tensor) -> Tensor:
    """Apply a library's function of one H x W x C image, on torch's threads."""
    if not len(images):
        return images
    arrays = as_array(images.permute(0, 2, 3, 1))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        mapped = np.stack(list(pool.map(function, arrays))).reshape(arrays.shape)
    return torch.from_numpy(mapped).permute(0, 3, 1, 2).to(images.device)


@checked
def median_smooth(images: Images, window: Count = 2) -> Tensor:
    """Return the median of each square window, as `scipy.ndimage.median_filter` with nearest borders.

    Args:
        images: N x C x H x W, uint8 or float in [0, 1].
        window: Its side, in pixels.
    """
    check_images(images)
    before, after = window // 2, (window - 1) // 2
    padded = functional.pad(as_float(images), (before, after, before, after), "replicate")
    if window == 2:  # The upper median of four, several times faster than selecting.
        low, high = padded[..., :-1].minimum(padded[..., 1:]), padded[..., :-1].maximum(padded[..., 1:])
        return high[:, :, :-1].minimum(high[:, :, 1:]).maximum(low[:, :, :-1].maximum(low[:, :, 1:]))
    return padded.unfold(2, window, 1).unfold(3, window, 1).flatten(4).kthvalue(window**2 // 2 + 1).values


@checked
def non_local_means(images: Images, search: Count, patch: Count, strength: Positive) -> Tensor:
    """Return OpenCV's non-local means (Buades, Coll and Morel 2005), as uint8.

    Args:
        images: Grey or RGB, N x C x H x W, uint8 or float in [0, 1].
        search: The side of the window in which similar patches are sought.
        patch: The side of a patch.
        strength: The amount of noise to remove, in grey levels.
    """
    import cv2

    def denoise(image: Array) -> Array:
        if image.shape[2] == 1:
            return cv2.fastNlMeansDenoising(image, None, strength, patch, search)
        flipped = np.ascontiguousarray(image[..., ::-1])  # OpenCV's order is blue, green, red.
        return cv2.fastNlMeansDenoisingColored(flipped, None, strength, strength, patch, search)[..., ::-1]

    check_images(images)
    return map_images(denoise, as_uint8(images))


@checked
def float_non_local_means(images: Images, search: Count, patch: Count, strength: Positive) -> Tensor:
    """Return scikit-image's non-local means, as unrounded floats. The arguments are `non_local_means`'."""
    from skimage.restoration import denoise_nl_means

    check_images(images)
    return map_images(
        lambda image: denoise_nl_means(image, patch, search // 2, strength / 255, channel_axis=-1),
        as_float(images),
    ).clamp(0, 1)


@checked
def deflect_pixels(
    images: Images, deflections: Count, window: Count, sigma: Positive, seed: int = 0
) -> Tensor:
    """Replace random pixels by their neighbours, then shrink wavelets. Returns float32.

    Prakash et al. 2018, "Deflecting Adversarial Attacks with Pixel Deflection".

    Args:
        images: N x C x H x W, uint8 or float in [0, 1].
        deflections: How many pixels are replaced.
        window: How far away, along each side, a replacement may come from.
        sigma: The noise level that wavelet denoising assumes, where pixels span [0, 1].
        seed: With the image itself, it decides which pixels are drawn.
    """
    from skimage.restoration import denoise_wavelet

    check_images(images)
    deflected, limits = as_float(images).cpu().clone(), np.array(images.shape[2:])
    for image, generator in zip(deflected.numpy(), image_generators(images, seed, "deflection"), strict=True):
        places = generator.integers(limits, size=(deflections, 2))
        sources = generator.integers(np.maximum(places - window, 0), np.minimum(places + window + 1, limits))
        image[:, places[:, 0], places[:, 1]] = image[:, sources[:, 0], sources[:, 1]]

    def denoise(image: Array) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            denoised = denoise_wavelet(image, sigma, convert2ycbcr=image.shape[2] == 3, channel_axis=-1)
        return np.asarray(np.nan_to_num(denoised), np.float32)

    return map_images(denoise, deflected).clamp(0, 1).to(images.device)

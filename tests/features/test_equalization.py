import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.exposure import equalize_hist
from skimage.filters.rank import equalize

from advsieve.features import global_histogram_equalize, local_histogram_equalize, tiled_histogram_equalize

SHAPES = st.tuples(st.integers(1, 2), st.integers(1, 3), st.integers(1, 24), st.integers(1, 24))
GREY_IMAGES = arrays(np.uint8, SHAPES).map(torch.from_numpy)


def noise(*shape):
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def by_plane(function, images):
    planes = [function(plane) for plane in images.flatten(0, 1).numpy()]
    return torch.from_numpy(np.stack(planes)).view(images.shape)


def assert_matches_scikit_image(images, window):
    expected = by_plane(lambda plane: equalize(plane, np.ones((window, window), bool)), images)
    assert torch.equal(local_histogram_equalize(images, window), expected)


@given(GREY_IMAGES, st.integers(1, 50))
def test_local_matches_scikit_image(images, window):
    assert_matches_scikit_image(images, window)


@pytest.mark.parametrize("window", [1, 2, 3, 4, 5, 16, 27, 70])
@pytest.mark.parametrize("size", [(1, 1), (1, 40), (40, 1), (32, 32), (97, 131), (3, 4200)])
def test_local_matches_scikit_image_on_noise(size, window):
    assert_matches_scikit_image(noise(1, 2, *size), window)


def test_local_counts_more_brighter_neighbours_than_16_bits_hold():
    images = torch.full((1, 1, 260, 260), 9, dtype=torch.uint8)
    images[..., 130, 130] = 0
    assert torch.equal(local_histogram_equalize(images, 261), (images > 0).to(torch.uint8) * 255)


@given(GREY_IMAGES)
def test_global_is_local_with_an_endless_window(images):
    assert torch.equal(global_histogram_equalize(images), local_histogram_equalize(images, 10**30))


def test_global_matches_scikit_image():
    images = noise(2, 3, 32, 16) // 3 + 20
    expected = by_plane(lambda plane: (equalize_hist(plane) * 255).astype(np.uint8), images)
    assert torch.equal(global_histogram_equalize(images), expected)


@pytest.mark.parametrize(("window", "columns", "rows"), [(8, 8, 4), (11, 6, 3), (500, 1, 1)])
@pytest.mark.parametrize("clip_limit", [2, 40.0])
def test_tiled_is_clahe_with_tiles_of_about_the_window(window, columns, rows, clip_limit):
    images = noise(2, 3, 32, 64) // 16
    expected = by_plane(cv2.createCLAHE(clip_limit, (columns, rows)).apply, images)
    assert torch.equal(tiled_histogram_equalize(images, window, clip_limit), expected)


def test_tiled_with_a_huge_limit_clips_nothing():
    images = noise(1, 1, 32, 32) // 128
    unclipped = by_plane(cv2.createCLAHE(0, (2, 2)).apply, images)
    assert torch.equal(tiled_histogram_equalize(images, 16, 1e30), unclipped)


@given(GREY_IMAGES, st.integers(1, 30))
def test_tiled_takes_any_size_and_leaves_opencv_as_it_was(images, window):
    cv2.setNumThreads(3)
    assert tiled_histogram_equalize(images, window).shape == images.shape
    assert cv2.getNumThreads() == 3
    cv2.setNumThreads(-1)


@pytest.mark.parametrize(
    "function",
    [local_histogram_equalize, global_histogram_equalize, lambda images: tiled_histogram_equalize(images, 4)],
)
def test_floats_are_rounded_to_the_nearest_grey_level(function):
    images = noise(2, 3, 12, 12)
    jitter = noise(3, 2, 12, 12).permute(1, 0, 3, 2) / 255 * 0.9 - 0.45
    assert torch.equal(function(((images + jitter) / 255).clamp(0, 1)), function(images))

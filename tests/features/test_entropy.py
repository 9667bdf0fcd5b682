import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.measure import shannon_entropy

from advsieve.features import entropy, entropy_difference, reduce_bit_depth
from advsieve.pixels import as_float

SHAPES = st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 12), st.integers(1, 12))
GREY_IMAGES = arrays(np.uint8, SHAPES).map(torch.from_numpy)
BIT_DEPTHS = st.integers(1, 7)


def assert_matches_scikit_image(images, bit_depth):
    pairs = zip(images.double().numpy(), reduce_bit_depth(images, bit_depth).numpy(), strict=True)
    original, reduced = np.array([(shannon_entropy(a), shannon_entropy(b)) for a, b in pairs]).T
    assert entropy(images).numpy() == pytest.approx(original, abs=1e-11)
    assert entropy_difference(images, bit_depth).numpy() == pytest.approx(original - reduced, abs=1e-11)


@given(GREY_IMAGES, BIT_DEPTHS)
def test_grey_levels_match_scikit_image(images, bit_depth):
    assert_matches_scikit_image(images, bit_depth)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@given(arrays(np.float64, SHAPES, elements=st.floats(0, 1)), BIT_DEPTHS)
def test_floats_match_scikit_image(dtype, values, bit_depth):
    assert_matches_scikit_image(torch.from_numpy(values).to(dtype), bit_depth)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("bit_depth", range(1, 8))
def test_values_around_a_tie_round_as_reduce_bit_depth_does(dtype, bit_depth):
    top = 2**bit_depth - 1
    ties = (torch.arange(top, dtype=dtype) + 0.5) / top
    around = torch.stack([ties.nextafter(ties - 1), ties, ties.nextafter(ties + 1)], dim=1)
    assert_matches_scikit_image(around[:, None, None], bit_depth)


@pytest.mark.parametrize("convert", [torch.clone, as_float])
def test_large_and_small_counts_in_one_image(convert):
    counts = torch.tensor([100_000, 4097, 4096, 4095, 2, 1])
    images = torch.arange(6, dtype=torch.uint8).repeat_interleave(counts).view(1, 1, 1, -1)
    assert_matches_scikit_image(convert(images), 7)


@pytest.mark.parametrize("bit_depth", range(1, 8))
def test_every_grey_level_reduces_by_the_formula(bit_depth):
    ramp = torch.arange(256, dtype=torch.uint8).view(1, 1, 16, 16)
    top = 2**bit_depth - 1
    expected = [round(grey * top / 255) / top for grey in range(256)]
    assert reduce_bit_depth(ramp, bit_depth).flatten().tolist() == pytest.approx(expected, abs=1e-7)
    assert_matches_scikit_image(ramp, bit_depth)


def test_closed_forms():
    ramp = torch.arange(256, dtype=torch.uint8).view(1, 4, 8, 8)
    assert entropy(ramp).item() == 8
    assert entropy_difference(ramp).item() == 1
    assert entropy(torch.full((1, 3, 5, 5), 0.3)).item() == 0
    assert entropy(torch.linspace(0, 1, 75).view(1, 3, 5, 5)).item() == pytest.approx(math.log2(75))


def test_the_two_zeros_are_one_value():
    assert entropy(torch.tensor([0.0, -0.0, 1.0, 1.0] * 25).view(1, 1, 10, 10)).item() == 1


def test_float64_keeps_values_that_float32_would_merge():
    assert entropy(torch.tensor([[[[0.5, 0.5 + 1e-12]]]], dtype=torch.float64)).item() == 1


@given(GREY_IMAGES, BIT_DEPTHS)
def test_uint8_and_float_forms_score_the_same_bits(images, bit_depth):
    assert torch.equal(entropy(images), entropy(as_float(images)))
    assert torch.equal(entropy_difference(images, bit_depth), entropy_difference(as_float(images), bit_depth))


@given(GREY_IMAGES)
def test_images_with_the_same_counts_tie_exactly(images):
    assert torch.equal(entropy(images), entropy(255 - images))


@pytest.mark.parametrize(
    ("name", "mean", "thresholds"),
    [
        ("mnist", 1.6025, {0.025: (0.4047, 0.2392, 0.1531)}),
        ("cifar10", 7.2629, {0.025: (2.9968, 1.9884, 0.9803), 0.05: (2.9937, 1.9847, 0.9786)}),
    ],
)
def test_training_splits_give_the_published_figures(real_split, name, mean, thresholds):
    images, _ = real_split(name, "train")
    assert round(entropy(images).mean().item(), 4) == mean
    scores = [entropy_difference(images, bit_depth).numpy() for bit_depth in (5, 6, 7)]
    for fpr, published in thresholds.items():
        assert tuple(np.quantile(scores, 1 - fpr, axis=1).round(4)) == published

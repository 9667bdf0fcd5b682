import math
from typing import get_args

import numpy as np
import pytest
import torch
from skimage.filters import butterworth

from advsieve.features import Filter, high_pass
from advsieve.pixels import as_float

GAINS = {
    "ideal": lambda distance, cutoff: float(distance > cutoff),
    "gaussian": lambda distance, cutoff: 1 - math.exp(-(distance**2) / (2 * cutoff**2)),
    "butterworth": lambda distance, cutoff: 1 / (1 + (cutoff / distance) ** 4),
}


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", get_args(Filter))
@pytest.mark.parametrize("size", [(32, 32), (21, 37)])
@pytest.mark.parametrize("bins", [(0, 1), (3, 4), (-4, 4), (10, 0), (7, -16)])
def test_a_wave_is_scaled_by_the_gain_at_its_frequency(name, size, bins):
    phase = torch.arange(size[0])[:, None] * bins[0] / size[0] + torch.arange(size[1]) * bins[1] / size[1]
    wave = 0.4 * torch.cos(2 * math.pi * phase + 1)[None, None]
    expected = wave * GAINS[name](math.hypot(*bins), 5)
    torch.testing.assert_close(high_pass(0.5 + wave, 5, name), expected, atol=1e-5, rtol=0)


def test_butterworth_matches_scikit_image():
    images = noise(1, 3, 32, 32)
    expected = butterworth(images[0].double().numpy(), 8 / 32, order=2, channel_axis=0)
    np.testing.assert_allclose(high_pass(images, 8)[0], expected, atol=1e-6)


def test_uint8_is_filtered_in_the_units_of_floats():
    images = (noise(2, 3, 9, 8) * 255).to(torch.uint8)
    assert torch.equal(high_pass(images, 2), high_pass(as_float(images), 2))


def test_a_batch_of_several_chunks_keeps_its_order():
    images = noise(400, 3, 32, 32)
    torch.testing.assert_close(high_pass(images, 8)[::57], high_pass(images[::57], 8))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", get_args(Filter))
def test_extreme_cutoffs_remove_the_mean_or_everything(name):
    images = noise(2, 1, 8, 8)
    torch.testing.assert_close(high_pass(images, 1e-200, name), images - images.mean((2, 3), keepdim=True))
    assert not high_pass(images, 1e200, name).any()


@pytest.mark.parametrize("name", get_args(Filter))
def test_the_gradient_is_the_filter_itself_even_after_inference_mode(name):
    images, weights = noise(2, 2, 3, 10, 7)
    with torch.inference_mode():
        expected = high_pass(weights, 2.5, name)
    images.requires_grad_()
    (gradient,) = torch.autograd.grad(high_pass(images, 2.5, name), images, weights)
    torch.testing.assert_close(gradient, expected)

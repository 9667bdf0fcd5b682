"""The differentiable resize and JPEG, against Pillow."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

from advsieve.data.images import Preprocessing, to_pillow, to_tensor
from advsieve.features.jpeg import differentiable_jpeg
from advsieve.features.resizing import resize_and_crop


def photo(draw, channels, height, width):
    """Coloured blobs with grain."""
    blobs = to_pillow(torch.from_numpy(draw.integers(0, 256, (channels, 5, 5), dtype=np.uint8)))
    smooth = to_tensor(blobs.resize((width, height), Image.Resampling.BICUBIC))
    return (smooth + torch.from_numpy(draw.normal(0, 12, smooth.shape))).clamp(0, 255).to(torch.uint8)


@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos"])
def test_resize_and_crop_is_pillows_but_for_rounding(interpolation, squash):
    draw = np.random.default_rng(0)
    for height, width in [*draw.integers(5, 200, (20, 2)).tolist(), *[(24, 24)] * 6, (24, 90), (3, 400)]:
        channels = int(draw.choice([1, 3]))
        resize, input_width = int(draw.integers(24, 33)), int(draw.choice([16, 24, 40]))
        preprocessing = Preprocessing(channels, 24, resize, interpolation, squash, input_width)
        image = torch.from_numpy(draw.integers(48, 208, (channels, height, width), dtype=np.uint8))
        expected = to_tensor(preprocessing.fit(to_pillow(image)))
        # Pillow rounds after each of its two passes. These levels leave it nothing to clip.
        assert (resize_and_crop(image[None] / 255, preprocessing)[0] * 255 - expected).abs().max() < 1.3


def test_the_gradient_reaches_only_what_the_crop_keeps():
    image = torch.full((1, 3, 40, 120), 0.5, requires_grad=True)
    resize_and_crop(image, Preprocessing(3, 20, 20)).sum().backward()
    assert image.grad.sum() == pytest.approx(3 * 20 * 20)
    assert image.grad.sum((0, 1, 2)).nonzero()[[0, -1], 0].tolist() == [39, 80]


@pytest.mark.parametrize("quality", [30, 75, 90])
@pytest.mark.parametrize("shape", [(3, 64, 48), (3, 37, 51), (1, 37, 51)])
def test_jpeg_is_the_real_encoders_but_for_rounding(quality, shape):
    image = photo(np.random.default_rng(quality), *shape)
    to_pillow(image).save(file := io.BytesIO(), "JPEG", quality=quality)
    expected = to_tensor(Image.open(file)).float()
    error = (differentiable_jpeg(image[None] / 255, quality)[0] * 255 - expected).abs().mean()
    assert error < 1
    assert error < (image - expected).abs().mean() / 5

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data

from advsieve.features import deflect_pixels, float_non_local_means, median_smooth, non_local_means


@given(window=st.integers(1, 5), height=st.integers(1, 9), width=st.integers(1, 9))
def test_the_median_is_scipys(window, height, width):
    images = torch.rand(2, 3, height, width, generator=torch.Generator().manual_seed(height))
    expected = ndimage.median_filter(images.numpy(), (1, 1, window, window), mode="nearest")
    assert torch.equal(median_smooth(images, window), torch.from_numpy(expected))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "denoise",
    [
        lambda images: non_local_means(images, 13, 3, 10) / 255,
        lambda images: float_non_local_means(images, 11, 3, 15),
        lambda images: deflect_pixels(images, 3, 1, 0.04),
    ],
)
def test_denoisers_bring_a_noisy_photo_closer(channels, denoise):
    clean = torch.from_numpy(data.astronaut()[:64, 300:380]).permute(2, 0, 1)[None, :channels] / 255
    noisy = (clean + 0.04 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))).clamp(0, 1)
    assert (denoise(noisy) - clean).norm() < 0.8 * (noisy - clean).norm()

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from advsieve.evaluation.controls import FURTHER_CHANGES, USUAL_CHANGES, change_images, matched_noise
from advsieve.evaluation.outcomes import distortion
from advsieve.results.text import LABELS


@given(seed=st.integers(0, 999), floating=st.booleans())
def test_noise_has_the_size_of_the_attack_and_does_not_depend_on_the_batch(seed, floating):
    generator = torch.Generator().manual_seed(seed)
    clean = (torch.randint(3, (4, 3, 8, 8), generator=generator) * 127).byte()
    attacked = (clean + torch.randint(-8, 9, clean.shape, generator=generator)).clamp(0, 255)
    attacked = attacked / 255 if floating else attacked.byte()
    noisy = matched_noise(clean, attacked, 0)
    assert noisy.dtype == attacked.dtype
    assert not torch.equal(noisy, attacked)
    torch.testing.assert_close(distortion(clean, noisy), distortion(clean, attacked), atol=1e-5, rtol=0)
    assert torch.equal(matched_noise(clean[2:], attacked[2:], 0), noisy[2:])


@pytest.mark.parametrize("name", USUAL_CHANGES | FURTHER_CHANGES)
@pytest.mark.parametrize("channels", [1, 3])
def test_each_change_is_real_but_mild(name, channels):
    images = torch.from_numpy(data.astronaut()[100:164, 200:264]).permute(2, 0, 1)[None, :channels]
    changed = change_images(images, name)
    assert changed.shape == images.shape
    assert f"{name}_flag_rate" in LABELS
    assert 1 < (changed.float() - images).square().mean().sqrt() < 20

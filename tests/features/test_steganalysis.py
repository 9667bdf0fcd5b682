import numpy as np
import pytest
import sealwatch
import torch
from skimage import data

from advsieve.features import spam_features, srm_features
from advsieve.features.rich_layout import families


def photo(height=20, width=27):
    return torch.from_numpy(data.astronaut()[90 : 90 + height, 200 : 200 + width]).permute(2, 0, 1)[None]


def test_spam_equals_sealwatchs():
    grey = photo()[:, :1]
    expected = sealwatch.spam.extract(grey[0, 0].numpy())
    found = spam_features(grey).view(2, 7, 7, 7).numpy()
    for ours, theirs in zip(found, expected.values(), strict=True):
        np.testing.assert_allclose(ours.ravel(), theirs, atol=1e-7)


def test_every_submodel_of_srm_equals_sealwatchs_but_for_the_order_of_its_bins():
    grey = photo()[:, :1]
    found = srm_features(grey)[0].numpy()
    sizes = [325 if not linear else 169 for f in families() for _ in f.steps for linear in f.is_linear]
    ours = [np.sort(part) for part in np.split(found, np.cumsum(sizes)[:-1])]
    submodels = sealwatch.srm.extract(grey[0, 0].numpy())
    assert sum(part.size for part in submodels.values()) == len(found)
    for name, submodel in submodels.items():
        for part in np.sort(submodel.reshape(2 if "spam" in name else 1, -1)):
            same = [
                n
                for n, own in enumerate(ours)
                if own.shape == part.shape and np.allclose(own, part, atol=1e-5)
            ]
            assert same, name
            ours.pop(same[0])


@pytest.mark.parametrize("features", [spam_features, srm_features])
def test_colour_is_the_mean_of_its_channels_and_floats_equal_their_grey_levels(features):
    image = photo()
    torch.testing.assert_close(features(image)[0], features(image.transpose(0, 1)).mean(0))
    assert torch.equal(features(image), features(image / 255))
    assert len(features(image[:0])) == 0


def test_spam_counts_only_runs_whose_pixels_all_have_weight():
    image, weights = photo(), torch.zeros(photo().shape)
    weights[..., :12] = 0.3
    torch.testing.assert_close(spam_features(image, weights), spam_features(image[..., :12]))


def test_srm_ignores_what_lies_far_from_any_weight_and_nothing_near():
    image, weights = photo(), torch.zeros(photo().shape)
    weights[..., :8] = 0.3
    far, near = image.clone(), image.clone()
    far[..., 13:], near[..., 9:] = 0, 0
    assert torch.equal(srm_features(far, weights), srm_features(image, weights))
    assert not torch.equal(srm_features(near, weights), srm_features(image, weights))

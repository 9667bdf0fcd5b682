from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load, load_file
from scipy import special, stats
from sklearn.linear_model import RidgeCV
from torch import nn

from advsieve.detectors import Disagreement, second_network
from advsieve.detectors.second_network import DEFAULTS, divergence, doubt, new_head, ridge_regression
from advsieve.errors import InputError, NotRunError
from advsieve.models.target import Target
from advsieve.models.tuned import TunedModel
from advsieve.models.weights import serialize


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def tinted(count, channels=3, side=16, seed=0):
    return torch.sigmoid(noise(count, channels, 1, 1, seed=seed) + 0.2 * noise(count, channels, side, side))


def by_brightness(channels=3):
    """A target of two classes, dark and bright."""
    head = nn.Linear(channels, 2)
    head.weight.data = torch.tensor([[-15.0], [15.0]]).repeat(1, channels) / channels
    head.bias.data = torch.tensor([7.5, -7.5])
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)


def fitted(target, images, **settings):
    detector = Disagreement(**settings)
    detector.attach(TunedModel(target))
    detector.fit(SimpleNamespace(fit=SimpleNamespace(clean=images)))
    return detector


def random_weights(name):
    return timm.create_model(name).state_dict()


def stored_network(checkpoint):
    network = timm.create_model("test_resnet")
    network.load_state_dict(load_file(checkpoint))
    return Target(network, network.pretrained_cfg["mean"], network.pretrained_cfg["std"]).eval()


@pytest.fixture(autouse=True)
def no_hub(monkeypatch):
    create = timm.create_model

    def offline(name, pretrained=False, **options):
        if pretrained:
            raise ConnectionError("no route to the hub")
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", offline)


@given(st.integers(0, 1000), st.floats(0.1, 30))
def test_the_scores_are_the_textbook_ones(seed, scale):
    logits, second = scale * noise(2, 5, 4, seed=seed).double()
    p, q = special.softmax(logits.numpy(), 1), special.softmax(second.numpy(), 1)
    both_ways = stats.entropy(p, q, axis=1) + stats.entropy(q, p, axis=1)
    assert divergence(logits, second).numpy() == pytest.approx(both_ways, abs=1e-9)
    assert doubt(logits, second).numpy() == pytest.approx(-np.log(q[range(5), p.argmax(1)]), abs=1e-9)


@pytest.mark.parametrize("count", [15, 80])
def test_the_last_layer_is_scikit_learns_ridge_with_fewer_or_more_images_than_features(count):
    features = 3 + noise(count, 30)
    targets = features @ noise(30, 4, seed=1) + 2 * noise(count, 4, seed=2)
    scale = (features - features.mean(0)).square().sum().item() / min(count, 30)
    oracle = RidgeCV(scale * np.logspace(-3, 3, 25)).fit(features.double(), targets.double())
    weight, bias = ridge_regression(features, targets)
    assert weight.numpy() == pytest.approx(oracle.coef_, abs=1e-4)
    assert bias.numpy() == pytest.approx(oracle.intercept_, abs=1e-3)


def test_with_few_images_the_networks_own_classes_guide_the_last_layer():
    # Its own classes differ mostly along one direction, which is also the one that the target reads.
    direction, features = noise(1, 60, seed=1), noise(515, 60)
    own_weight = noise(200, 1, seed=2) * direction + noise(200, 60, seed=3) / 10
    logits = features @ torch.cat([direction, -direction]).T

    def share_right(own_weight):
        weight, bias = new_head(features[:15], logits[:15], own_weight)
        return ((features @ weight.T + bias).argmax(1) == logits.argmax(1))[15:].float().mean()

    assert share_right(None) < 0.8 < 0.95 < share_right(own_weight)


@pytest.mark.parametrize("channels", [1, 3])
def test_it_learns_other_classes_and_is_restored_without_its_checkpoint(second_checkpoint, channels):
    target, unseen = by_brightness(channels), tinted(20, channels, seed=1)
    detector = fitted(target, tinted(40, channels), network="test_resnet", checkpoint=second_checkpoint)
    assert (detector.second_network(unseen).argmax(1) == target(unseen).argmax(1)).sum() >= 18

    restored = Disagreement()
    restored.attach(detector.target)
    restored.restore(load(serialize(detector.state_dict())))
    assert restored.second_network.name == "test_resnet"
    assert torch.equal(restored.score(unseen), detector.score(unseen))

    restored.attach(TunedModel(nn.Sequential(target, nn.Softsign(), nn.Linear(2, 2, bias=False))))
    restored.target.module[2].weight.data = -10 * torch.eye(2)  # A target that is always fooled.
    assert restored.score(unseen).median() > detector.score(unseen).max()


@pytest.mark.parametrize("shift", [0, 1])
def test_its_own_last_layer_is_kept_only_if_the_classes_are_in_the_same_order(second_checkpoint, shift):
    target = stored_network(second_checkpoint)
    for weight in target.parameters():
        weight.data = weight.data * 1.001
    for weight in target.network.fc.parameters():
        weight.data = weight.data.roll(shift, 0)
    detector = fitted(target, tinted(8, side=160), network="test_resnet", checkpoint=second_checkpoint)
    is_kept = torch.equal(detector.second_network.weight, load_file(second_checkpoint)["fc.weight"])
    assert is_kept == (shift == 0)


@pytest.mark.parametrize(("target", "chosen"), [("test_resnet", DEFAULTS[0]), DEFAULTS])
def test_the_default_differs_from_the_target_even_if_that_was_fine_tuned(target, chosen, monkeypatch):
    monkeypatch.setattr(second_network, "pretrained_weights", random_weights)
    detector = fitted(timm.create_model(target, in_chans=1, num_classes=3), tinted(4, 1, side=32))
    assert detector.second_network.name == chosen


def test_the_target_itself_is_refused(second_checkpoint):
    with pytest.raises(InputError, match="is the target"):
        fitted(
            stored_network(second_checkpoint), tinted(4), network="test_resnet", checkpoint=second_checkpoint
        )


def test_without_the_hub_it_names_what_works_offline():
    with pytest.raises(NotRunError, match=r"convnext_atto.*detector\.checkpoint.*second_network=null"):
        fitted(by_brightness(), tinted(4))


@pytest.mark.parametrize("name", ["test_vit", "test_convnext", "test_efficientnet"])
def test_other_architectures_take_any_size(name, monkeypatch):
    monkeypatch.setattr(second_network, "pretrained_weights", random_weights)
    images = tinted(4, side=45)[..., :40]
    assert fitted(by_brightness(), images, network=name).score(images).shape == (4,)

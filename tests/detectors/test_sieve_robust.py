import math
from types import SimpleNamespace

import pytest
import timm
import torch
from safetensors.torch import save_file

from advsieve.detectors import RobustSieve, robust_network
from advsieve.detectors.sieve_robust import FUSION, contradiction
from advsieve.errors import InputError, NotRunError
from advsieve.models.tuned import TunedModel
from advsieve.training.classification import Augmentation

RESNET20 = {"_target_": "advsieve.models.ResNet20"}


def test_contradiction_is_the_second_networks_sureness_with_the_sign_of_its_dissent():
    second = torch.tensor([[0.9, 0.07, 0.03]]).log().expand(3, 3)
    assert contradiction(torch.eye(3), second).tolist() == pytest.approx(
        [math.log(0.1), math.log(10), math.log(10)]
    )


def test_no_other_signal_can_clear_what_the_robust_network_flags():
    names = list(RobustSieve(network=RESNET20).evidence)
    others = 3 * torch.rand(len(names), 50, generator=torch.Generator().manual_seed(0))

    def score(values):
        return FUSION.parts(
            dict(zip(names, values, strict=True)) | {"contradiction": torch.full((50,), 20.0)}
        ).sum(1)

    assert score(0 * others).min() >= 20
    assert (score(others) >= score(0 * others)).all()


def test_a_users_checkpoint_replaces_the_training_and_must_fit_the_target(cifar_target, real_split, tmp_path):
    images, path = real_split("cifar10", "train")[0][:32], tmp_path / "robust.safetensors"
    save_file(cifar_target.network.state_dict(), path)

    def loaded(mean, std):
        detector = RobustSieve(network=RESNET20, checkpoint=path, mean=mean, std=std)
        assert not detector.needs.training_split
        detector.attach(TunedModel(cifar_target))
        detector.load_checkpoint(images)
        return detector

    right = loaded(cifar_target.mean.flatten().tolist(), cifar_target.std.flatten().tolist())
    torch.testing.assert_close(right.opinion(images), cifar_target(images / 255), atol=1e-3, rtol=0)
    with pytest.raises(InputError, match=r"agrees with the target on only .*detector\.mean"):
        loaded([0.0], [9.0])


def test_training_starts_from_the_hubs_weights_and_reaches_all_of_them(monkeypatch):
    published, seen = timm.create_model("test_convnext", num_classes=0).state_dict(), []
    monkeypatch.setattr(robust_network, "pretrained_weights", lambda name, **changes: published)
    data = SimpleNamespace(
        images=None, labels=None, augmentation=Augmentation(), train=lambda network, *_: seen.append(network)
    )
    RobustSieve(channels=1, classes=3, network="test_convnext").prepare(data)
    torch.testing.assert_close(seen[0].backbone.network.state_dict(), published)
    seen[0](torch.rand(2, 1, 28, 28)).sum().backward()
    assert all(weight.grad is not None for weight in seen[0].parameters())


def test_without_the_hub_it_names_what_works_offline(monkeypatch):
    def unreachable(name, **changes):
        raise NotRunError("no hub")

    monkeypatch.setattr(robust_network, "pretrained_weights", unreachable)
    with pytest.raises(NotRunError, match=r"detector\.checkpoint"):
        RobustSieve(network="test_convnext").prepare(None)


def test_a_checkpoint_of_timms_network_loads_under_timms_own_names(tmp_path):
    network, images = timm.create_model("test_resnet", num_classes=3).eval(), torch.rand(4, 3, 32, 32)
    save_file(network.state_dict(), tmp_path / "robust.safetensors")
    detector = RobustSieve(classes=3, network="test_resnet", checkpoint=tmp_path / "robust.safetensors")
    detector.attach(TunedModel(network))
    detector.load_checkpoint(images)
    torch.testing.assert_close(detector.opinion(images), network(images))

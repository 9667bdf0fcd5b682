"""What every attack promises, tested on every shipped config."""

import copy
import dataclasses
import random
import typing
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from hydra.utils import get_class
from omegaconf import OmegaConf
from torch import nn

from advsieve.attacks import Guard, TorchAttack
from advsieve.defaults import DataInfo, default_settings, with_data_defaults
from advsieve.detectors import Detector
from advsieve.engine.settings import read_fractions
from advsieve.errors import InputError
from advsieve.models.tuned import TunedModel
from advsieve.pixels import as_float, as_uint8

FOLDER = Path(__file__).parents[2] / "conf" / "attack"
CONFIGS = sorted(set(FOLDER.glob("*.yaml")) - {FOLDER / "external.yaml"})  # That one crafts nothing.
# Less effort where the defaults are too slow for a unit test, and budgets that can fool its tiny model.
OVERRIDES = {
    "cw_carlini": {"steps": 30, "searches": 4},
    "adaptive": {"steps": 10},
    "low_frequency": {"band": 0.75},
    "jpeg": {"quality": 100},
    "patch": {"area": 0.3},
    "apgd": {"steps": 10},
    "autoattack": {"steps": 5, "options": {"n_queries": 20}},
    "square": {"options": {"n_queries": 300}},
    "onepixel": {"steps": 10, "options": {"popsize": 40, "pixels": 12}},
    "torchattacks": {"eps": 0.1},
}


class Roughness(Detector):
    def measure(self, images):
        return as_float(images).diff().square().mean((1, 2, 3))


def read(path):
    node = OmegaConf.merge(OmegaConf.load(path), OVERRIDES.get(path.stem, {}))
    kind = get_class(node.pop("_target_"))
    if node.pop("defaults", None):
        node = OmegaConf.merge(default_settings(kind), node)
    root = OmegaConf.create({"dataset": {"suggested": {"eps": 0.1, "uap_eps": 0.1}}, "fit_attack": node})
    settings = read_fractions(OmegaConf.to_container(root.fit_attack, resolve=True))
    return kind, with_data_defaults(kind, settings, DataInfo(eps=0.1))


@pytest.fixture(params=CONFIGS, ids=lambda path: path.stem)
def config(request):
    return read(request.param)


@pytest.fixture
def build(config):
    def make(model, images, labels, **overrides):
        attack = config[0](**config[1], **overrides).against(Guard(Roughness(), 0))
        return attack.with_state(attack.fit(model, images, labels))

    return make


def random_state():
    return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()


def test_config_lists_every_setting(config):
    kind, settings = config
    fields = {field.name for field in dataclasses.fields(kind) if field.init}
    assert fields <= typing.get_type_hints(kind).keys()
    assert not {"pixels", "seed"} & settings.keys()
    if kind is not TorchAttack:
        assert settings.keys() == fields - {"pixels", "seed"}


@pytest.mark.parametrize(
    ("pixels", "channels", "classes"), [("uint8", 3, 5), ("float", 3, 5), ("uint8", 1, 2)]
)
def test_returns_valid_pixels_judged_as_they_are(build, small_problem, pixels, channels, classes):
    model, images, labels = small_problem(channels, classes)
    attack = build(model, images, labels, pixels=pixels)
    result = attack(model, images, labels)

    assert (result.images.dtype, result.images.shape) == (torch.float32, images.shape)
    assert not result.images.requires_grad
    assert 0 <= result.images.min() <= result.images.max() <= 1
    if pixels == "uint8":
        assert torch.equal(result.images, as_float(as_uint8(result.images)))
    if attack.effective_eps is not None:
        assert (result.images - as_float(images)).abs().max() <= attack.effective_eps + 1e-6
    logits = model(result.images)
    torch.testing.assert_close(result.logits, logits)
    rule = getattr(attack, "target", None)
    if rule is None:
        assert torch.equal(result.success, logits.argmax(1) != labels)
    else:
        wanted = {"next": (labels + 1) % classes, "least_likely": model(images / 255).argmin(1)}[rule]
        assert torch.equal(result.success, logits.argmax(1) == wanted)
    assert result.success.float().mean() >= 0.5


@pytest.mark.parametrize(
    "architecture",
    [
        {"model_name": "test_vit", "img_size": 12, "patch_size": 4, "depth": 2},
        {"model_name": "test_convnext", "patch_size": 1, "depths": (1, 1, 1, 1), "dims": (8, 8, 8, 8)},
    ],
    ids=["vit", "convnext"],
)
def test_fools_a_vit_and_a_convnext(build, small_problem, architecture):
    images = small_problem()[1]
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = timm.create_model(**architecture, num_classes=3).eval()
    head, outputs = model.get_classifier(), model(images / 255).detach()
    head.bias.data = (head.bias.data - outputs.mean(0)) / outputs.std(0)  # Or one class would always win.
    head.weight.data /= outputs.std(0)[:, None]
    labels = model(images / 255).argmax(1)
    result = build(model, images, labels)(model, images, labels)
    assert result.success.any()
    assert (model(result.images).argmax(1) != labels)[result.success].all()


def test_leaves_everything_of_the_callers_as_it_was(build, small_problem, capsys):
    model, images, labels = small_problem()
    expected = build(model, images, labels)(model, images, labels)
    model.train()[1].eval()
    model[0].bias.requires_grad_(False)
    model[0].weight.grad = torch.ones_like(model[0].weight)
    floats = as_float(images).requires_grad_()
    torch.rand(1), np.random.rand()
    weights, state, given_labels = copy.deepcopy(model.state_dict()), random_state(), labels.clone()

    result = build(model, floats, labels)(model, floats, labels)

    assert torch.equal(result.images, expected.images)
    assert random_state() == state
    assert [layer.training for layer in model] == [True, False, True, True, True, True]
    assert [weight.requires_grad for weight in model.parameters()] == [True, False, True, True, True, True]
    assert [weight.grad is None for weight in model.parameters()] == [False] + [True] * 5
    assert (model[0].weight.grad == 1).all()
    assert model[0].weight.is_contiguous()
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert floats.grad is None
    assert torch.equal(floats, as_float(images))
    assert torch.equal(labels, given_labels)
    assert capsys.readouterr().out == ""


def test_ignores_the_callers_grad_and_autocast_modes(build, small_problem):
    model, images, labels = small_problem()
    expected = build(model, images, labels)(model, images, labels).images
    for mode in (torch.no_grad(), torch.inference_mode(), torch.autocast("cpu")):
        with mode:
            problem = TunedModel(copy.deepcopy(model)), as_float(images), labels.clone()
            assert torch.equal(build(*problem)(*problem).images, expected)


def test_an_image_does_not_depend_on_its_batch(build, small_problem):
    model, images, labels = small_problem()
    model = TunedModel(model)
    attack = build(model, images, labels, pixels="float")
    together = attack(model, images, labels)
    for rows in (torch.tensor([4]), torch.tensor([5, 2, 0]), torch.tensor([], dtype=torch.long)):
        apart = attack(model, images[rows], labels[rows])
        assert apart.images.shape == together.images[rows].shape
        assert apart.logits.shape == together.logits[rows].shape
        if not isinstance(attack, TorchAttack):
            assert torch.equal(apart.images, together.images[rows])


class Treacherous(nn.Module):
    """Finite logits, but a NaN gradient at every pixel that is exactly 0."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, images):
        return self.model(images.abs().sqrt().square())


def test_never_returns_nan(build, small_problem):
    model, images, labels = small_problem(count=2)
    attack = build(Treacherous(model), images, labels, pixels="float")
    result = attack(Treacherous(model), images, labels)
    assert result.images.isfinite().all()
    assert result.logits.isfinite().all()


def test_refuses_a_model_without_gradients_unless_it_needs_none(build, config, small_problem):
    model, images, labels = small_problem(count=2)
    model.register_forward_pre_hook(lambda module, inputs: inputs[0].detach())
    if config[1].get("name") in ("Square", "OnePixel"):
        assert build(model, images, labels)(model, images, labels).success.any()
    else:
        with pytest.raises(InputError, match="no gradient"):
            build(model, images, labels)(model, images, labels)

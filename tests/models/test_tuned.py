import threading

import pytest
import torch
from torch import nn

from advsieve.errors import InputError
from advsieve.models.folding import fold_batch_norm
from advsieve.models.resnet20 import ResNet20
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import response


class Wired(nn.Module):
    """A convolution, a batch norm and a head, connected by `wiring`."""

    def __init__(self, wiring, **norm_settings):
        super().__init__()
        self.wiring = wiring
        self.conv = nn.Conv2d(3, 3, 3, padding=1)
        self.norm = nn.BatchNorm2d(3, **norm_settings)
        self.head = nn.Linear(3 * 8 * 8, 4)
        if self.norm.running_mean is not None:
            self.norm.running_mean.normal_()
            self.norm.running_var.uniform_(0.2, 3)

    def forward(self, images):
        return self.head(self.wiring(self, images).flatten(1))


def plain(model, images):
    return model.norm(model.conv(images))


def with_hook():
    model = Wired(plain)
    model.conv.register_forward_hook(lambda module, inputs, output: output.relu())
    return model


def aliased(model, images):
    features = same_features = plain(model, images)
    features += 1  # Tracing records this as a new tensor, which changes the function.
    return same_features


UNFOLDABLE = {
    "output used twice": lambda: Wired(lambda m, x: m.norm(y := m.conv(x)) + y),
    "convolution called twice": lambda: Wired(lambda m, x: m.conv(plain(m, x))),
    "weights read directly": lambda: Wired(lambda m, x: plain(m, x) * m.conv.weight.sum()),
    "activation between": lambda: Wired(lambda m, x: m.norm(m.conv(x).relu())),
    "branch on the input": lambda: Wired(lambda m, x: plain(m, x) if x.min() >= 0 else x),
    "hook": with_hook,
}
AWKWARD = {
    "plain": lambda: Wired(plain),
    "no affine": lambda: Wired(plain, affine=False),
    "view": lambda: Wired(lambda m, x: plain(m, x).view(x.shape[0], -1)),
    "in-place preprocessing": lambda: Wired(lambda m, x: plain(m, x.sub_(0.5))),
    "aliasing": lambda: Wired(aliased),
    "no weights": nn.Flatten,
}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def batch_norms(model):
    return sum(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())


def test_folds_every_batch_norm_of_a_resnet_and_leaves_the_original_whole():
    model, images = ResNet20().eval(), torch.rand(2, 3, 32, 32)
    expected = model(images)
    folded = fold_batch_norm(model)
    assert (batch_norms(folded), batch_norms(model)) == (0, 19)
    torch.testing.assert_close(folded(images), expected, rtol=1e-4, atol=1e-4)
    assert torch.equal(model(images), expected)


@pytest.mark.parametrize("name", UNFOLDABLE)
def test_does_not_fold_where_the_function_would_change(name):
    assert batch_norms(fold_batch_norm(UNFOLDABLE[name]().eval())) == 1


def test_does_not_fold_batch_statistics():
    assert batch_norms(fold_batch_norm(Wired(plain, track_running_stats=False).eval())) == 1
    assert batch_norms(fold_batch_norm(Wired(plain).train())) == 1


@pytest.mark.parametrize("name", [*UNFOLDABLE, *AWKWARD])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.1)])
def test_the_fast_path_is_the_same_function(name, precision, tolerance):
    model, images = (UNFOLDABLE | AWKWARD)[name](), torch.rand(3, 3, 8, 8)
    tuned, given = TunedModel(model), images.clone()
    found = response(lambda batch: tuned(batch, precision), images)
    for ours, expected in zip(found, response(model.eval(), images), strict=True):
        assert (ours - expected).norm() <= tolerance * expected.norm()
    torch.testing.assert_close(tuned.logits(images), found[0], atol=tolerance, rtol=tolerance)
    assert torch.equal(images, given)


def test_bfloat16_is_used_when_asked_unless_it_would_distort_the_model():
    images = torch.rand(4, 3, 8, 8)
    sound = TunedModel(Wired(plain))
    assert not torch.allclose(sound(images, "bfloat16"), sound(images), atol=1e-5)
    delicate = TunedModel(Wired(lambda m, x: plain(m, x) + 1000 - 1000))
    assert torch.equal(delicate(images, "bfloat16"), delicate(images))


@pytest.mark.parametrize("supported", [False, True])
def test_auto_follows_the_hardware(monkeypatch, supported):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": supported})
    tuned, images = TunedModel(Wired(plain)), torch.rand(4, 3, 8, 8)
    expected = "bfloat16" if supported and torch.backends.mkldnn.is_available() else "float32"
    assert torch.equal(tuned(images, "auto"), tuned(images, expected))


@pytest.mark.parametrize("count", [0, 1, 131])
def test_logits_are_the_eval_mode_float32_models(count):
    model, images = Wired(plain).train(), torch.randint(256, (count, 3, 8, 8), dtype=torch.uint8)
    with torch.autocast("cpu"):
        logits = TunedModel(model).logits(images)
    assert model.training
    assert not logits.requires_grad
    torch.testing.assert_close(logits, model.eval()(images / 255))


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_no_bit_depends_on_the_batch(precision):
    tuned, images = TunedModel(ResNet20()), torch.rand(9, 3, 32, 32)

    def outputs(batch):
        return tuned.logits(batch), *response(lambda point: tuned(point, precision), batch)

    together = outputs(images)
    for count in (1, 3):
        assert all(
            torch.equal(a, b[-count:]) for a, b in zip(outputs(images[-count:]), together, strict=True)
        )


class RoundsByBatch(nn.Module):
    def forward(self, features):
        return features + 1e-6 * (features.shape[0] % 4)


@pytest.mark.parametrize("middle", [nn.Identity, RoundsByBatch])
def test_large_images_go_unpadded_only_where_that_changes_no_bit(middle):
    layers = nn.Conv2d(3, 4, 8, stride=8), middle(), nn.Flatten(), nn.Linear(4 * 16 * 16, 3)
    tuned, images = TunedModel(nn.Sequential(*layers)), torch.rand(4, 3, 128, 128)
    for alone, together in zip(response(tuned, images[:1]), response(tuned, images), strict=True):
        assert torch.equal(alone, together[:1])


def test_mixed_precision_keeps_a_change_that_bfloat16_pixels_would_lose():
    model = nn.Sequential(nn.Conv2d(3, 1, 1), nn.Flatten())
    model[0].weight.data.fill_(1)
    model[0].bias.data.fill_(-2.25)
    logits = TunedModel(model)(torch.full((1, 3, 2, 2), 0.751), "bfloat16")
    torch.testing.assert_close(logits, torch.full((1, 4), 0.003), rtol=0.01, atol=0)


def test_copies_a_model_that_holds_an_activation_and_explains_one_that_it_cannot():
    model, images = Wired(plain).eval(), torch.rand(2, 3, 8, 8)
    model.last = model(images)
    torch.testing.assert_close(TunedModel(model).logits(images), model.last)
    model.lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be copied"):
        TunedModel(model)

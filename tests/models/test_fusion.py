"""The fused path against plain autograd, on networks that are wired in many ways."""

import copy

import pytest
import timm
import torch
from torch import nn
from torch.nn import functional

from advsieve.arithmetic import has_bfloat16
from advsieve.models.fused_convolution import FusedConvolution
from advsieve.models.resnet20 import ResNet20
from advsieve.models.tuned import TunedModel
from advsieve.randomness import seeded

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
needs_bfloat16 = pytest.mark.skipif(not has_bfloat16(torch.device("cpu")), reason="the CPU has no bfloat16")


class Wired(nn.Module):
    def __init__(self, wiring, **settings):
        super().__init__()
        self.wiring = wiring
        self.a = nn.Conv2d(3, 6, 3, padding=1)
        self.b = nn.Conv2d(6, 6, **{"kernel_size": 3, "padding": 1} | settings)
        self.offset = nn.Parameter(torch.randn(1, 6, 1, 1))
        self.head = nn.Linear(6, 4)

    def forward(self, images):
        return self.head(self.wiring(self, images).square().mean((2, 3)))


def chain(model, images):
    return model.b(model.a(images).relu())


def two_views(model, images):
    features = chain(model, torch.cat([images, images.flip(3)]))
    return features.unflatten(0, (2, -1)).mean(0)


FUSED = {
    "strided": lambda: Wired(chain, stride=2),
    "dilated": lambda: Wired(chain, dilation=2),
    "grouped": lambda: Wired(chain, groups=3),
    "oblong": lambda: Wired(chain, kernel_size=(2, 5), padding=(0, 3), bias=False),
    "padded past its kernel": lambda: Wired(chain, kernel_size=1, padding=2),
    "reflected": lambda: Wired(chain, padding_mode="reflect"),
    "same": lambda: Wired(chain, padding="same"),
    "residual": lambda: Wired(lambda m, x: (m.b(y := m.a(x).relu()) + y).relu()),
    "residual before its ReLU": lambda: Wired(lambda m, x: (y := m.a(x)) + m.b(y.relu())),
    "called twice": lambda: Wired(lambda m, x: m.b(chain(m, x).tanh())),
    "dense": lambda: Wired(lambda m, x: m.b(torch.cat([m.a(x).relu()[:, :3], x], 1))),
    "pooled": lambda: Wired(lambda m, x: m.b(y := functional.max_pool2d(m.a(x), 2)) + y),
    "two views": lambda: Wired(two_views),
    "resnet": lambda: timm.create_model("test_resnet", num_classes=4),
}
ANY_PATH = {
    "weighted sum": lambda: Wired(lambda m, x: torch.add(y := m.a(x), m.b(y), alpha=2)),
    "constant added": lambda: Wired(lambda m, x: chain(m, x) + m.offset),
    "broadcast sum": lambda: Wired(lambda m, x: (y := m.a(x)) + m.b(y.mean((2, 3), keepdim=True))),
    "broadcast residual": lambda: Wired(lambda m, x: m.b(y := m.a(x)) + y.mean((2, 3), keepdim=True)),
    "in place": lambda: Wired(lambda m, x: m.b(m.a(x).sigmoid_())),
    "gated": lambda: Wired(lambda m, x: (y := m.a(x)) + m.b(y) * y.sigmoid()),
}


def gradients(network, images, weights):
    point = images.clone().requires_grad_()
    logits = network(point)
    return logits.detach(), torch.autograd.grad(logits, point, weights)[0]


@pytest.mark.parametrize("name", FUSED | ANY_PATH)
def test_gives_the_logits_and_gradients_of_autograd_whichever_rows_are_idle(name):
    with seeded(0):
        model, images, weights = (
            (FUSED | ANY_PATH)[name]().eval(),
            torch.rand(10, 3, 16, 12),
            torch.randn(10, 4),
        )
    tuned = TunedModel(model)
    for live in ([*range(10)], [1, 4, 5, 7, 9], [8], []):
        some = torch.zeros_like(weights)
        some[live] = weights[live]
        for found, expected in zip(
            gradients(tuned, images, some), gradients(model, images, some), strict=True
        ):
            assert (found - expected).norm() <= 1e-4 * expected.norm()
    torch.testing.assert_close(tuned(images), model(images).detach())
    assert name not in FUSED or tuned.probe(images).skips_idle_rows("float32")


@pytest.mark.parametrize("precision", ["float32", "mixed", "auto"])
def test_idle_rows_cost_nothing_and_change_no_bit_of_the_others(monkeypatch, precision):
    with seeded(0):
        tuned, images, weights = TunedModel(ResNet20()), torch.rand(16, 3, 16, 16), torch.randn(16, 10)
    whole = gradients(lambda point: tuned(point, precision), images, weights)[1]
    backward, sizes = FusedConvolution.backward, set()

    def watched(layer, gradient, *others):
        sizes.add(len(gradient))
        return backward(layer, gradient, *others)

    monkeypatch.setattr(FusedConvolution, "backward", watched)
    weights[1::2] = 0
    half = gradients(lambda point: tuned(point, precision), images, weights)[1]
    assert sizes == {8}
    assert torch.equal(half[::2], whole[::2])
    assert not half[1::2].any()


@needs_bfloat16
def test_mixed_arithmetic_keeps_the_logits_and_rounds_only_the_gradient():
    with seeded(0):
        tuned, images, weights = TunedModel(ResNet20()), torch.rand(4, 3, 16, 16), torch.randn(4, 10)
    exact, mixed = (gradients(lambda x, p=p: tuned(x, p), images, weights) for p in ("float32", "mixed"))
    assert torch.equal(mixed[0], exact[0])
    assert 0 < (mixed[1] - exact[1]).norm() < 0.02 * exact[1].norm()


def test_a_gradients_own_gradient_is_that_of_autograd():
    with seeded(0):
        model, images = FUSED["residual"]().eval(), torch.rand(3, 3, 16, 12)

    def curvature(network):
        logits = network(point := images.clone().requires_grad_())
        (slope,) = torch.autograd.grad(logits.logsumexp(1).sum(), point, create_graph=True)
        return torch.autograd.grad(slope.norm() + 0.01 * logits.sum(), point)[0]

    tuned = TunedModel(model)
    torch.testing.assert_close(curvature(tuned), curvature(model))
    assert tuned.probe(images).skips_idle_rows("float32")


@pytest.mark.parametrize("padding", [{"padding": "same"}, {"padding": 1, "padding_mode": "reflect"}])
def test_any_first_layer_sees_changes_that_bfloat16_would_round_away(padding):
    with seeded(0):
        model, images = Wired(chain), torch.full((1, 3, 16, 12), 0.75)
        model.a = nn.Conv2d(3, 6, 3, **padding)
    model.a.bias.data = -0.75 * model.a.weight.data.sum((1, 2, 3))
    model.b.bias.data.zero_()
    model.head.bias.data.zero_()
    tuned, changed = TunedModel(model), images + 0.4 / 255
    torch.testing.assert_close(tuned(changed, "bfloat16"), model(changed), rtol=0.1, atol=0)


def test_a_backward_hook_keeps_its_effect():
    with seeded(0):
        model, images, weights = Wired(chain), torch.rand(2, 3, 16, 12), torch.randn(2, 4)
    model.b.register_full_backward_hook(lambda _, slopes, __: (1.3 * slopes[0],))
    tuned, expected = TunedModel(model), gradients(model, images, weights)[1]
    found = gradients(lambda point: tuned(point, "bfloat16"), images, weights)[1]
    assert (found - expected).norm() < 0.1 * expected.norm()


def test_a_model_that_has_run_can_be_copied():
    tuned, images = TunedModel(Wired(chain)), torch.rand(2, 3, 16, 12)
    logits = tuned(images)
    assert torch.equal(copy.deepcopy(tuned)(images), logits)

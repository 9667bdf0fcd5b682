import foolbox
import pytest
import torch
import torchattacks
from torch import nn

from advsieve.attacks import BIM, FGSM, MIM, PGD, Goal
from advsieve.pixels import as_float


@pytest.mark.parametrize("attack", [FGSM(eps=0.03), BIM(eps=0.03), MIM(eps=0.03), PGD(eps=0.03)], ids=repr)
@pytest.mark.parametrize("confidence", [1, 1000])
def test_reaches_the_optimal_corner_of_a_two_class_linear_model(linear_problem, attack, confidence):
    model, images, _ = linear_problem
    layer = model[1]
    layer.weight, layer.bias = (
        nn.Parameter(values[:2] * confidence) for values in (layer.weight, layer.bias)
    )
    labels = model(images).argmax(1)
    toward_other = (layer.weight[1 - labels] - layer.weight[labels]).sign().view_as(images)
    torch.testing.assert_close(attack(model, images, labels).images, images + 7 / 255 * toward_other)


@pytest.mark.parametrize(
    ("kind", "name", "settings"),
    [(FGSM, "FGSM", {}), (BIM, "BIM", {"alpha": 0.001}), (MIM, "MIFGSM", {"alpha": 0.001})],
)
@pytest.mark.parametrize("target", [None, "next"])
def test_matches_torchattacks(small_problem, kind, name, settings, target):
    model, images, labels = small_problem()
    model[-1].weight.data /= 10  # Their cross-entropy loses its gradient to round-off on a very sure model.
    peer = getattr(torchattacks, name)(model, eps=0.01, **settings)
    if target:
        peer.set_mode_targeted_by_function(lambda images, labels: (labels + 1) % 5)
    ours = kind(eps=0.01, pixels="float", precision="float32", target=target)(model, images, labels)
    assert ((ours.images - peer(as_float(images), labels)).abs() < 1e-6).float().mean() > 0.995


@pytest.mark.parametrize(
    ("kind", "peer"),
    [
        (FGSM, foolbox.attacks.FGSM()),
        (BIM, foolbox.attacks.LinfBasicIterativeAttack(rel_stepsize=0.1)),
    ],
)
def test_matches_foolbox(small_problem, kind, peer):
    model, images, labels = small_problem()
    model[-1].weight.data /= 10
    wrapped = foolbox.PyTorchModel(model, bounds=(0, 1), device="cpu")
    theirs = peer.run(wrapped, as_float(images), labels, epsilon=0.01)
    ours = kind(eps=0.01, pixels="float", precision="float32")(model, images, labels)
    assert ((ours.images - theirs).abs() < 1e-6).float().mean() > 0.995


def test_float_steps_are_the_papers_plain_float32_sums(linear_problem):
    model, images, labels = linear_problem
    weight = model[1].weight
    toward_target = weight[3] - weight[0]
    model[1].weight, model[1].bias = nn.Parameter(weight[[0, 3]]), None
    expected = images
    for _ in range(10):
        expected = (expected + 0.03 / 10 * toward_target.sign().view(3, 8, 8)).clamp(
            images - 0.03, images + 0.03
        )
    assert torch.equal(BIM(eps=0.03, pixels="float")(model, images, labels * 0).images, expected)


def test_pgd_starts_uniformly_in_the_budget_by_its_seed(linear_problem):
    model, images, labels = linear_problem
    first, second = (
        (
            PGD(eps=0.1, steps=1, step_size=1e-6, pixels="float", seed=seed)(model, images, labels).images
            - images
        )
        for seed in (0, 1)
    )
    assert first.mean().abs() < 0.005
    assert first.std().item() == pytest.approx(0.1 / 3**0.5, rel=0.05)
    assert not torch.allclose(first, second, atol=0.01)
    assert not torch.allclose(first[0], first[1], atol=0.01)


def test_neither_8_bit_pixels_nor_bfloat16_weakens_bim(cifar):
    model, images, labels = cifar

    def depth(**settings):
        return Goal(labels).margin(BIM(eps=2 / 255, **settings)(model, images, labels).logits).mean()

    plain = depth(pixels="float", precision="float32")
    assert plain > 5
    assert depth(pixels="float", precision="bfloat16") > 0.97 * plain
    assert depth(pixels="uint8") > plain

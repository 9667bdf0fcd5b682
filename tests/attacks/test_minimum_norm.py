"""DeepFool and Carlini-Wagner."""

import io

import foolbox
import numpy as np
import pytest
import torch
import torchattacks
from PIL import Image

from advsieve.attacks import CarliniWagner, DeepFool, Goal, boundary
from advsieve.pixels import as_float, as_uint8


def distances(adversarial, images):
    return (adversarial - as_float(images)).flatten(1).norm(dim=1)


def optimal_distances(model, images, labels, margin):
    logits, weight = model(images).detach(), model[1].weight.detach()
    gaps = logits.gather(1, labels[:, None]) - logits + margin
    return (gaps / torch.cdist(weight[labels], weight)).scatter(1, labels[:, None], torch.inf).amin(1)


@pytest.mark.parametrize("count", [1, 3, 8])
@pytest.mark.parametrize("margin", [0, 2])
def test_deepfool_is_the_linear_optimum_plus_its_overshoot(linear_problem, count, margin):
    model, images, labels = linear_problem[0], linear_problem[1][:count], linear_problem[2][:count]
    result = DeepFool(pixels="float", margin=margin)(model, images, labels)
    expected = 1.02 * optimal_distances(model, images, labels, margin)
    assert result.success.all()
    torch.testing.assert_close(distances(result.images, images), expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("count", [1, 3, 8])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"initial_c": 1e-4},
        {"search": "restart", "steps": 200, "learning_rate": 1e-3, "initial_c": 1e-3, "tanh_scale": 0.999999},
    ],
    ids=["default", "c far too small", "restart"],
)
def test_cw_finds_the_linear_optimum(linear_problem, count, settings):
    model, images, labels = linear_problem[0], linear_problem[1][:count], linear_problem[2][:count]
    model[1].weight.data, model[1].bias.data = model[1].weight[:2], model[1].bias[:2]
    labels = model(images).argmax(1)
    result = CarliniWagner(pixels="float", margin=1, **settings)(model, images, labels)
    excess = distances(result.images, images) / optimal_distances(model, images, labels, 1)
    assert result.success.all()
    assert 0.9999 < excess.min() <= excess.max() < 1.02


def test_deepfool_matches_torchattacks_on_a_real_network(cifar, cifar_target):
    model, images, labels = cifar[0], cifar[1][:5], cifar[2][:5]
    theirs = distances(torchattacks.DeepFool(cifar_target)(as_float(images), labels), images)
    ours = distances(DeepFool(candidates=10, pixels="float")(model, images, labels).images, images)
    torch.testing.assert_close(ours, theirs, rtol=0.04, atol=1e-3)


def test_deepfool_matches_foolbox_on_a_real_network(cifar, cifar_target):
    """On all classes: with fewer, Foolbox keeps its first choice of them, and we choose at every step."""
    model, images, labels = cifar[0], as_float(cifar[1][5:13]), cifar[2][5:13]
    peer = foolbox.PyTorchModel(cifar_target, bounds=(0, 1), device="cpu")
    theirs = distances(foolbox.attacks.L2DeepFoolAttack(candidates=10).run(peer, images, labels), images)
    ours = distances(DeepFool(candidates=10, pixels="float")(model, images, labels).images, images)
    torch.testing.assert_close(ours, theirs, rtol=0.01, atol=2e-4)


def test_skipping_far_rivals_saves_gradients_and_costs_no_distance(cifar, monkeypatch):
    model, images, labels = cifar
    gradient, rows = torch.autograd.grad, []

    def counted(output, point, *others, **settings):
        found = gradient(output, point, *others, **settings)
        if not others:  # The tuned model's own calls pass a gradient on.
            rows.append(int(found[0].flatten(1).any(1).sum()))
        return found

    def run():
        rows.clear()
        return distances(DeepFool(pixels="float")(model, images, labels).images, images), sum(rows)

    monkeypatch.setattr(torch.autograd, "grad", counted)
    skipping, fewer = run()
    monkeypatch.setattr(boundary, "OUT_OF_REACH", torch.inf)
    thorough, more = run()
    assert fewer < 0.8 * more
    torch.testing.assert_close(skipping, thorough, rtol=0.01, atol=0)


def test_the_papers_cw_search_matches_foolbox(linear_problem):
    model, images, labels = linear_problem
    peer = foolbox.attacks.L2CarliniWagnerAttack(5, 200, stepsize=1e-3, confidence=1, initial_const=1e-3)
    theirs = peer.run(foolbox.PyTorchModel(model.eval(), bounds=(0, 1), device="cpu"), images, labels)
    settings = {"searches": 5, "steps": 200, "learning_rate": 1e-3, "initial_c": 1e-3, "tanh_scale": 0.999999}
    ours = CarliniWagner(pixels="float", search="restart", margin=1, **settings)(model, images, labels)
    torch.testing.assert_close(distances(ours.images, images), distances(theirs, images), rtol=0.02, atol=0)


def through_png(image):
    file = io.BytesIO()
    Image.fromarray(as_uint8(image).permute(1, 2, 0).numpy()).save(file, "png")
    return torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1)


def test_8_bit_examples_survive_a_png_file_and_stay_small(cifar, cifar_target):
    model, images, labels = cifar
    yardstick = distances(DeepFool(pixels="float")(model, images, labels).images, images)
    for attack, most in ((DeepFool(), 1.25), (CarliniWagner(), 1.12)):
        result = attack(model, images, labels)
        reloaded = torch.stack([through_png(image) for image in result.images])
        assert (cifar_target(reloaded / 255).argmax(1) != labels).all()
        assert (distances(result.images, images) / yardstick).median() < most


def test_cw_gets_closer_than_deepfool_and_the_same_in_any_batch(cifar):
    model, images, labels = cifar[0], cifar[1][:12], cifar[2][:12]
    cw, deepfool = (kind(pixels="float")(model, images, labels) for kind in (CarliniWagner, DeepFool))
    assert cw.success.all()
    assert (distances(cw.images, images) / distances(deepfool.images, images)).median() < 0.93
    assert torch.equal(CarliniWagner(pixels="float")(model, images[5:6], labels[5:6]).images, cw.images[5:6])


@pytest.mark.parametrize("kind", [DeepFool, CarliniWagner])
@pytest.mark.parametrize("margin", [2, 10])
def test_pushes_just_past_the_asked_margin(cifar, kind, margin):
    model, images, labels = cifar[0], cifar[1][:4], cifar[2][:4]
    reached = Goal(labels).margin(kind(margin=margin)(model, images, labels).logits)
    assert reached.min() >= margin
    assert reached.median() < margin + 1


@pytest.mark.parametrize("kind", [DeepFool, CarliniWagner])
@pytest.mark.parametrize("pixels", ["uint8", "float"])
def test_moves_pixels_that_are_exactly_0_or_1(small_problem, kind, pixels):
    model, images, _ = small_problem(channels=1)
    images = (images > 128).float()
    assert kind(pixels=pixels)(model, images, model(images).argmax(1)).success.all()


@pytest.mark.parametrize("kind", [DeepFool, CarliniWagner])
def test_leaves_a_misclassified_image_alone(small_problem, kind):
    model, images, labels = small_problem()
    labels[0] = (labels[0] + 1) % 5
    result = kind()(model, images, labels)
    assert result.success.all()
    assert (distances(result.images, images) == 0).tolist() == [True] + [False] * 5


@pytest.mark.parametrize("kind", [DeepFool, CarliniWagner])
def test_reports_failure_where_no_image_can_fool_the_model(linear_problem, kind):
    model, images, labels = linear_problem
    model[1].bias.data[0] += 1e4
    result = kind()(model, images, labels * 0)
    assert not result.success.any()
    assert result.images.isfinite().all()

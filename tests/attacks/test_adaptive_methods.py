import io

import numpy as np
import pytest
import torch
from PIL import Image

from advsieve.attacks import BIM, FGSM, Adaptive, DeepFool, Guard, Mix, SavedAsJPEG
from advsieve.detectors import EBD, Detector
from advsieve.errors import InputError
from advsieve.pixels import as_float, as_uint8


class Tripwire(Detector):
    """Linear: it watches for the very direction that an attacker who ignores it would take."""

    def __init__(self, direction, has_gradient=True):
        super().__init__()
        self.direction, self.has_gradient = direction / direction.norm(), has_gradient

    def measure(self, images):
        images = as_float(images) if self.has_gradient else torch.from_numpy(as_float(images).numpy())
        return (images * self.direction).sum((1, 2, 3))


@pytest.fixture
def guarded(linear_problem):
    """One image, its plain attack, and a direction that overlaps that attack by about two thirds."""
    model, images, labels = linear_problem
    image, label = images[:1], labels[:1]
    plain = DeepFool()(model, image, label).images
    aside = torch.randn(image.shape, generator=torch.Generator().manual_seed(1))
    direction = (plain - image) / (plain - image).norm() + aside / aside.norm()
    return model, image, label, plain, direction


def lowest_score(guarded, has_gradient=True, safe_score=-1e9, **settings):
    model, image, label, _, direction = guarded
    detector = Tripwire(direction, has_gradient)
    result = Adaptive(**{"method": "orthogonal"} | settings).against(Guard(detector, safe_score))(
        model, image, label
    )
    return detector.score(result.images).item() if result.success.all() else np.inf


def optimum(guarded, eps):
    """The least score that any point in the budget has while it fools the model, by linear programming."""
    from scipy.optimize import linprog

    model, image, label, _, direction = guarded
    weight, bias = model[1].weight.detach().numpy(), model[1].bias.detach().numpy()
    box = [(value - eps, value + eps) for value in image.flatten().tolist()]
    cost = (direction / direction.norm()).flatten().numpy()
    own = label.item()
    solutions = [
        linprog(cost, [weight[own] - weight[rival]], [bias[rival] - bias[own]], bounds=box)
        for rival in set(range(4)) - {own}
    ]
    return min(each.fun for each in solutions if each.success)


@pytest.mark.parametrize("method", ["orthogonal", "selective"])
def test_it_nears_the_optimum_of_a_linear_problem(guarded, method):
    _, _, _, plain, direction = guarded
    ignoring, best = Tripwire(direction).score(plain).item(), optimum(guarded, 8 / 255)
    found = lowest_score(guarded, method=method, steps=200)
    assert best - 1e-6 <= found < best + 0.15 * (ignoring - best)


def test_it_gains_from_budget_and_steps_and_beats_random_search(guarded):
    found = lowest_score(guarded, steps=100)
    assert lowest_score(guarded, steps=100, eps=16 / 255) < found < lowest_score(guarded, steps=20)
    assert found < lowest_score(guarded, steps=100, method="random")


def test_a_detector_without_a_gradient_is_attacked_by_queries(guarded):
    _, _, _, plain, direction = guarded
    found = lowest_score(guarded, has_gradient=False, steps=200)
    assert found == lowest_score(guarded, method="queries", steps=200)
    assert found < lowest_score(guarded, has_gradient=False, steps=20)
    assert found < Tripwire(direction).score(plain).item()


@pytest.mark.parametrize("step", [torch.Tensor.detach, lambda images: (images * 255).round() / 255])
def test_a_gradient_that_never_reaches_the_pixels_counts_as_none(guarded, step):
    model, image, label, _, direction = guarded

    class Blunt(Tripwire):
        def measure(self, images):
            return super().measure(step(as_float(images))) * torch.ones((), requires_grad=True)

    usual, queries = (
        Adaptive(steps=20, method=method).against(Guard(Blunt(direction), -1e9))(model, image, label).images
        for method in ("orthogonal", "queries")
    )
    assert torch.equal(usual, queries)


def test_on_float_pixels_it_gets_past_ebd_by_keeping_to_grey_levels(linear_problem):
    model, images, labels = linear_problem
    detector, plain = EBD(), BIM(eps=0.03, pixels="float")(model, images, labels).images
    safe = (detector.score(images).max() + detector.score(plain).min()).item() / 2
    assert detector.score(images).max() < safe
    result = Adaptive(steps=30, pixels="float").against(Guard(detector, safe))(model, images, labels)
    assert result.success.all()
    assert (detector.score(result.images) <= safe).all()
    assert torch.equal(result.images, as_float(as_uint8(result.images)))


def test_it_stops_at_the_safe_score_and_needs_a_detector(guarded):
    model, image, label, _, direction = guarded
    safe = Tripwire(direction).score(image).item()
    assert lowest_score(guarded) < lowest_score(guarded, safe_score=safe) <= safe
    with pytest.raises(InputError, match="needs the detector"):
        Adaptive()(model, image, label)


def test_a_mix_gives_each_image_exactly_one_of_its_attacks(small_problem):
    model, images, labels = small_problem(count=12)
    nodes = {str(level): {"_target_": "advsieve.attacks.FGSM", "eps": level / 255} for level in (2, 9)}
    mixed = Mix(attacks=nodes)(model, images, labels).images
    matches = torch.stack(
        [(FGSM(eps=level / 255)(model, images, labels).images == mixed).flatten(1).all(1) for level in (2, 9)]
    )
    assert (matches.sum(0) == 1).all()
    assert matches.any(1).all()


def test_saving_as_jpeg_judges_what_pillow_reads_back(small_problem):
    model, images, labels = small_problem()
    result = SavedAsJPEG(attack={"_target_": "advsieve.attacks.BIM"}, quality=60)(model, images, labels)
    for saved, image in zip(
        as_uint8(result.images), as_uint8(BIM()(model, images, labels).images), strict=True
    ):
        file = io.BytesIO()
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(file, "JPEG", quality=60)
        assert np.array_equal(np.array(Image.open(file)), saved.permute(1, 2, 0))
    assert torch.equal(result.success, model(result.images).argmax(1) != labels)


@pytest.mark.parametrize("name", ["UAP", "Adaptive"])
def test_an_attack_that_needs_more_than_the_model_cannot_be_nested(name):
    with pytest.raises(InputError, match="neither fitting nor the detector"):
        Mix(attacks={"inner": {"_target_": f"advsieve.attacks.{name}"}})

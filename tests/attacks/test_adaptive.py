"""The ensemble, and its checks on detectors and attacks that are broken on purpose."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy.optimize import linprog, minimize
from torch import nn

import advsieve
from advsieve.attacks import BIM, FGSM, MIM, PGD, Adaptive, Goal, Guard
from advsieve.attacks.adaptive.joint import joint_ascent
from advsieve.attacks.adaptive.members import MEMBERS
from advsieve.attacks.adaptive.scorers import score_gradient
from advsieve.detectors import Detector, MaxSoftmax
from advsieve.detectors.base import bridged
from advsieve.errors import InputError
from advsieve.models.tuned import TunedModel
from advsieve.pixels import as_float, as_uint8

EPS, SIDE = 4 / 255, 8


def seeded_noise(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def features_and_head():
    """A linear model of two classes, with a hidden layer for the binarization test to read."""
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * SIDE**2, 32), nn.Linear(32, 2, bias=False))
    weight = seeded_noise(0, 32, 3 * SIDE**2)
    model[1].weight.data, model[1].bias.data = weight, -weight.sum(1) / 2
    model[2].weight.data = torch.tensor([[-1.0], [1.0]]) * (torch.arange(32) < 16) / 2
    return model


MODEL = features_and_head()
NORMAL = (MODEL[2].weight[1] @ MODEL[1].weight).detach().view(3, SIDE, SIDE) * 2
"""The gradient of the second class's lead."""
WATCHED = NORMAL / NORMAL.norm() + 0.8 * seeded_noise(1, 3, SIDE, SIDE) / (3 * SIDE**2) ** 0.5


def near_the_boundary(count):
    """Images of the first class that `EPS` can send over, and that `Tripwire` scores about 0."""
    change = seeded_noise(2, count, 3 * SIDE**2) / 20
    axes = torch.stack([NORMAL.flatten(), WATCHED.flatten()])
    wanted = torch.tensor([-0.2 * EPS * NORMAL.abs().sum(), 0]) + seeded_noise(3, count, 2) / 100
    change += (wanted - change @ axes.T) @ axes.pinverse().T
    return as_uint8(0.5 + change.view(count, 3, SIDE, SIDE)), torch.zeros(count, dtype=torch.long)


class Tripwire(Detector):
    """Linear. It watches the way that a plain attack takes, and there is a way round it."""

    def measure(self, images):
        return ((as_float(images) - 0.5) * WATCHED).sum((1, 2, 3))


class Rounded(Tripwire):
    def measure(self, images):
        return (super().measure(images) * 100).round()


class Saturated(Tripwire):
    def measure(self, images):
        return (1e4 * (super().measure(images) - 0.04)).clamp(0, 1)


class Noisy(Tripwire):
    def measure(self, images):
        return super().measure(as_float(images) + torch.randn(images.shape) / 200)


class Misleading(Tripwire):
    """Its gradient points the wrong way."""

    def measure(self, images):
        return bridged(super().measure(images), -super().measure(images))


class Shattered(Tripwire):
    def measure(self, images):
        return super().measure(images) + (1e5 * super().measure(images)).sin() / 100


class Flattering(Tripwire):
    """Its stand-in says that everything passes."""

    def smooth_score(self, images):
        return super().measure(images) - 10


def guarded(detector=None, threshold=0.02, **settings):
    return Adaptive(**{"eps": EPS} | settings).against(Guard(detector or Tripwire(), threshold))


def test_the_ensemble_is_at_least_as_bad_as_each_attack_on_every_image(small_problem):
    model, images, labels = small_problem(count=8)
    model, detector, eps = TunedModel(model), MaxSoftmax(), 3 / 255
    detector.attach(model)

    def scores(attack):
        result = attack.against(Guard(detector, -1))(model, images, labels)
        return torch.where(result.success, detector.score(result.images), torch.inf)

    others = [kind(eps=eps) for kind in (FGSM, BIM, MIM, PGD)]
    others += [Adaptive(eps=eps, steps=10, method=name) for name in ("orthogonal", "selective", "queries")]
    worst, lowest = scores(Adaptive(eps=eps, steps=10)), torch.stack(list(map(scores, others))).amin(0)
    assert lowest.isfinite().any()
    assert (worst <= lowest).all()
    assert (worst < lowest).any()


def test_an_image_leaves_with_the_first_member_that_evades():
    images, labels = near_the_boundary(4)
    result = guarded(threshold=100)(MODEL, images, labels)
    assert torch.equal(result.images, PGD(eps=EPS)(MODEL, images, labels).images)
    assert [MEMBERS[member] for member in result.notes["member"]] == ["pgd"] * 4


def constraints(image, threshold):
    """Return A and b such that a change d evades `Tripwire` where A d <= b."""
    lead = MODEL(image[None] / 255).diff().item()
    matrix = torch.stack([-NORMAL.flatten(), WATCHED.flatten()]).double().numpy()
    return matrix, np.array([lead, threshold - Tripwire().score(image[None]).item()])


def test_the_joint_loss_nears_the_optimum_of_a_linear_problem():
    images, labels = near_the_boundary(2)
    problem = guarded(threshold=-100, pixels="float").problem(TunedModel(MODEL), images / 255, Goal(labels))
    joint_ascent(problem, 0, 50)
    for image, found in zip(images, problem.score.tolist(), strict=True):
        (fooling, watched), (lead, minus_clean) = constraints(image, 0)
        best = linprog(watched, [fooling], [lead], bounds=(-EPS, EPS)).fun - minus_clean
        plain = Tripwire().score(FGSM(eps=EPS)(MODEL, image[None], labels[:1]).images).item()
        assert best - 1e-5 <= found < best + 0.03 * (plain - best)


@pytest.mark.parametrize("norm", ["l2", "linf"])
def test_the_needed_budget_is_near_the_least_of_a_linear_problem(norm):
    images, labels = near_the_boundary(2)
    attack = guarded(norm=norm, pixels="float")
    needed = attack.needed_budgets(TunedModel(MODEL), images / 255, Goal(labels))
    for image, found in zip(images, needed.tolist(), strict=True):
        matrix, limits = constraints(image, 0.02)
        if norm == "l2":  # By duality, half the least squared length is this maximum.
            gram = matrix @ matrix.T
            dual = minimize(
                lambda w, g=gram, b=limits: w @ g @ w / 2 + w @ b, [0, 0], bounds=[(0, None)] * 2, tol=1e-14
            )
            least = (-2 * dual.fun) ** 0.5
        else:  # The largest multiple of the limits that a change of size 1 meets.
            cost = np.append(np.zeros(matrix.shape[1]), -1)
            box = [(-1, 1)] * matrix.shape[1] + [(0, None)]
            least = -1 / linprog(cost, np.c_[matrix, -limits], [0, 0], bounds=box).fun
        assert least * 0.999 <= found < least * 1.1


@pytest.mark.parametrize("pixels", ["uint8", "float"])
@pytest.mark.parametrize("method", ["ensemble", "selective", "queries"])
def test_in_l2_it_keeps_to_the_budget(method, pixels):
    images, labels = near_the_boundary(3)
    attack = guarded(threshold=-100, norm="l2", eps=0.15, steps=10, method=method, pixels=pixels)
    result = attack(MODEL, images, labels)
    assert result.success.all()
    assert (result.images - images / 255).flatten(1).norm(dim=1).max() <= 0.15 * (1 + 1e-5)


def test_each_norm_has_its_own_usual_budget_and_limits():
    assert (Adaptive().budget, Adaptive(norm="l2").budget, Adaptive(norm="l2", eps=3).budget) == (
        8 / 255,
        0.5,
        3,
    )
    for settings in ({"eps": 3}, {"eps": 0.001}, {"eps": 0.001, "norm": "l2"}):
        with pytest.raises(InputError, match="eps"):
            Adaptive(**settings)


def test_a_random_detectors_gradient_is_averaged_over_draws():
    class Jittery(Detector):
        def measure(self, images):
            return (images * (WATCHED + torch.randn(images.shape))).sum((1, 2, 3))

    images, labels = near_the_boundary(4)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        problem = guarded(Jittery(), draws=64).problem(TunedModel(MODEL), images / 255, Goal(labels))
        error = score_gradient(problem.guard.detector, problem.clean) - WATCHED
    assert error.std().item() == pytest.approx(64**-0.5, rel=0.1)


def evaluated(detector, attack=None, **settings):
    """Run a whole job. Its 20 images all have an evasion of `Tripwire` and of each broken form of it."""
    attack = attack or Adaptive(**{"eps": EPS, "steps": 20, "check_images": 3, "budget_images": 0} | settings)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        samples = {"calibration": 80, "evaluation": 20}
        return advsieve.evaluate(
            MODEL, near_the_boundary(400), attack, detector, samples=samples, controls="none"
        )[0]


def failed(result):
    names = {name for name, check in result.checks.items() if check.failed}
    assert all(any(f"check {name} on" in doubt for doubt in result.doubts) for name in names)
    return names


def test_a_sound_detector_is_evaded_and_every_check_passes():
    result = evaluated(Tripwire(), budget_images=20, norm="l2", eps=0.2)
    assert result.rates["evasion_rate"].value == 1
    assert result.rates["robust_accuracy"].value == 0
    assert sum(result.wins.values()) == 20
    assert 0 < result.rates["evasion_budget_l2"].value <= result.attack_sizes["median_l2"]
    # The way round the watched direction is longer by 1 / sine of its angle to the normal, at the most.
    cosine = torch.cosine_similarity(NORMAL.flatten(), WATCHED.flatten(), 0).item()
    assert 1 < result.rates["evasion_cost_l2"].low < (1 - cosine**2) ** -0.5
    assert {"binarization", "binarization_inverted", "median_budget"} <= result.checks.keys()
    assert not result.doubts


def test_a_detector_that_really_holds_raises_no_doubt():
    class Guarding(Detector):
        """It flags whatever comes near the boundary, so only a far larger change gets past."""

        def measure(self, images):
            return -(
                ((as_float(images) - 0.5) * NORMAL).sum((1, 2, 3)) / (EPS * NORMAL.abs().sum()) - 1
            ).abs()

    result = evaluated(Guarding())
    assert result.rates["evasion_rate"].value == 0
    assert {
        "gradient",
        "smoothness",
        "stand_in",
        "smaller_budget",
        "unlimited_budget",
    } <= result.checks.keys()
    assert not result.doubts


@pytest.mark.parametrize("kind", [Rounded, Saturated, Noisy, Misleading, Shattered, Flattering])
def test_a_broken_detector_is_evaded_or_called_out(kind):
    result = evaluated(kind())
    assert result.rates["evasion_rate"].value >= 0.95 or failed(result)


@dataclass(frozen=True, kw_only=True)
class Forgetful(Adaptive):
    """It finds evasions, and returns the clean images."""

    def craft_with_notes(self, model, images, goal):
        return images, super().craft_with_notes(model, images, goal)[1]


@dataclass(frozen=True, kw_only=True)
class Greedy(Adaptive):
    """It is plain PGD, unless its budget is small."""

    def members(self, problem):
        return super().members(problem)[: None if self.budget < EPS else 1]


@dataclass(frozen=True, kw_only=True)
class Wasteful(Adaptive):
    """It takes every evasion to need the whole budget."""

    def needed_budgets(self, model, images, goal):
        return torch.full((len(images),), self.budget)


QUICK = {"eps": EPS, "steps": 20, "check_images": 3, "budget_images": 0}


@pytest.mark.parametrize(
    ("detector", "attack", "checks"),
    [
        (Saturated(), Adaptive(**QUICK), {"gradient"}),
        (Shattered(), Adaptive(**QUICK, method="orthogonal"), {"smoothness"}),
        (Flattering(), Adaptive(**QUICK, method="selective"), {"stand_in"}),
        (Rounded(), Adaptive(**QUICK), {"queries"}),
        (Tripwire(), Adaptive(**QUICK | {"steps": 6}, method="selective"), {"convergence", "ensemble"}),
        (Tripwire(), Forgetful(**QUICK), {"returned", "unlimited_budget"}),
        (Tripwire(), Greedy(**QUICK), {"smaller_budget", "binarization", "binarization_inverted"}),
        (Tripwire(), Wasteful(**QUICK | {"budget_images": 20, "eps": 1}, norm="l2"), {"median_budget"}),
    ],
    ids=lambda value: "+".join(sorted(value)) if isinstance(value, set) else type(value).__name__,
)
def test_each_check_names_its_fault(detector, attack, checks):
    assert checks <= failed(evaluated(detector, attack))


def test_a_result_without_the_costly_checks_says_so():
    assert "went without most checks" in evaluated(Tripwire(), check_images=0).doubts[0]

"""AutoAttack and each of its members, on a linear model whose robust images are known."""

import numpy as np
import pytest
import torch
from scipy.optimize import linprog, minimize
from torch import nn

from advsieve.attacks import APGD, AutoAttack, Goal
from advsieve.attacks.auto import attack as ensemble
from advsieve.attacks.auto.ascent import dlr
from advsieve.attacks.auto.fab import shortest_move
from advsieve.attacks.ball import length
from advsieve.errors import InputError
from advsieve.models.tuned import TunedModel

NORMS = {"Linf": ("linf", 1), "L2": ("l2", 2)}


def half_breakable(problem, norm):
    """Return a budget in the widest gap between the middle images' distances, and those within it."""
    model, images, labels = problem
    logits, weight = model(images).detach(), model[1].weight.detach()
    steepness = torch.cdist(weight[labels], weight, p=NORMS[norm][1])
    distances = ((logits.gather(1, labels[:, None]) - logits) / steepness).nan_to_num(torch.inf).amin(1)
    middle = distances.sort().values[1:-1]
    gap = (middle[1:] / middle[:-1]).argmax()
    eps = 0.2 * middle[gap] + 0.8 * middle[gap + 1]
    return float(eps), distances < eps


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("member", ["apgd-t", "fab-t", "fab"])
def test_a_member_alone_fools_exactly_the_images_within_reach(monkeypatch, linear_problem, member, norm):
    monkeypatch.setitem(ensemble.VERSIONS, "standard", {member: 2})
    (eps, within), images = half_breakable(linear_problem, norm), linear_problem[1]
    result = AutoAttack(eps=eps, steps=10, options={"norm": norm}, pixels="float")(*linear_problem)
    assert torch.equal(result.success, within)
    assert length(result.images - images, NORMS[norm][0]).max() <= eps * 1.0001
    assert torch.equal(result.images[~within], images[~within])


@pytest.mark.parametrize("norm", NORMS)
def test_square_alone_fools_images_within_reach(monkeypatch, linear_problem, norm):
    monkeypatch.setitem(ensemble.VERSIONS, "standard", {"square": 1})
    model, images, labels = linear_problem
    eps, within = half_breakable(linear_problem, norm)

    def fooled(queries):
        attack = AutoAttack(eps=4 * eps, options={"norm": norm, "n_queries": queries}, pixels="float")
        result = attack(model, images[within], labels[within])
        assert length(result.images - images[within], NORMS[norm][0]).max() <= 4.001 * eps
        return result.success.sum()

    assert fooled(1) < fooled(300) == within.sum()


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("gain", [-1.5, 2.0])
def test_fabs_projection_is_the_optimum_that_scipy_finds(norm, gain):
    draw = np.random.default_rng(0)
    position, normal = draw.uniform(-0.2, 1.2, 12).clip(0, 1), draw.normal(size=12)
    box = list(zip(-position, 1 - position, strict=True))
    if norm == "linf":
        limits = np.block([[np.eye(12), -np.ones((12, 1))], [-np.eye(12), -np.ones((12, 1))]])
        best = linprog(np.eye(13)[-1], limits, np.zeros(24), [[*normal, 0]], [gain], [*box, (0, 1)]).fun
    else:
        on_plane = {"type": "eq", "fun": lambda move: move @ normal - gain}
        best = minimize(lambda move: move @ move, np.zeros(12), bounds=box, constraints=on_plane).fun ** 0.5
    position, normal = (torch.tensor(each).view(1, 3, 2, 2) for each in (position, normal))
    move = shortest_move(position, normal, torch.tensor([gain]), norm)
    assert float((move * normal).sum()) == pytest.approx(gain, rel=1e-4)
    assert float(length(move, norm)) == pytest.approx(best, rel=1e-3)


def test_the_dlr_losses_are_the_papers():
    logits, goal = torch.tensor([[1.0, 9, 5, 3, 0]]), Goal(torch.tensor([1]))
    assert float(dlr(logits, goal, None)) == pytest.approx(-(9 - 5) / (9 - 3))
    assert float(dlr(logits, goal, torch.tensor([4]))) == pytest.approx(-(9 - 0) / (9 - (3 + 1) / 2))


@pytest.mark.parametrize("member", ["apgd-t", "fab-t"])
def test_runs_that_share_a_batch_find_what_they_would_in_turn(monkeypatch, linear_problem, member):
    monkeypatch.setitem(ensemble.VERSIONS, "standard", {member: 2})
    attack = AutoAttack(eps=3 * half_breakable(linear_problem, "Linf")[0], steps=4, pixels="float")
    monkeypatch.setattr(ensemble, "batch_size", lambda images: 10_000)
    together = attack(*linear_problem)
    monkeypatch.setattr(ensemble, "batch_size", lambda images: 1)
    assert together.success.any()
    assert torch.equal(attack(*linear_problem).images, together.images)


def test_a_fooled_image_leaves_at_once(linear_problem):
    class Counting(TunedModel):
        calls = 0

        def __call__(self, images, precision="float32"):
            self.calls += 1
            return super().__call__(images, precision)

    model = Counting(linear_problem[0])
    assert AutoAttack(eps=0.2)(model, *linear_problem[1:]).success.all()
    assert model.calls <= 5


def test_a_point_that_fools_only_the_search_does_not_end_it(linear_problem):
    class Hopeful(TunedModel):
        def __call__(self, images, precision="float32"):
            logits = super().__call__(images)
            return logits if precision == "float32" else logits - 50 * (logits == logits.amax(1, True))

    eps, within = half_breakable(linear_problem, "Linf")
    model, images, labels = linear_problem
    result = APGD(eps=eps, steps=10, pixels="float")(Hopeful(model), images, labels)
    assert result.success.any()
    assert torch.equal(result.images[~within], images[~within])


@pytest.mark.parametrize("options", [{"version": "plus"}, {"version": "plus", "norm": "L2"}])
def test_every_member_leaves_an_unbreakable_image_as_it_is(options):
    model, images = nn.Sequential(nn.Flatten(), nn.Linear(300, 2)), torch.full((2, 3, 10, 10), 100 / 255)
    model[1].bias.data[0] += 100
    result = AutoAttack(steps=1, options=options | {"n_queries": 2})(model, images, torch.tensor([0, 1]))
    assert result.success.tolist() == [False, True]
    assert torch.equal(result.images, images)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"norm": "L3"}}, "options.norm=L3"),
        ({"options": {"version": "plus"}}, "APGD has no version"),
        ({"options": {"restarts": 2}}, "options.restarts: there is no such setting"),
        ({"eps": 8}, "write 8/255"),
    ],
)
def test_names_a_setting_at_fault(settings, message):
    with pytest.raises(InputError, match=message):
        APGD(**settings)


def test_the_options_of_apgds_config_suit_its_targeted_form_too(linear_problem):
    options = {"norm": "Linf", "loss": "ce", "n_restarts": 1}
    assert APGD(name="APGDT", eps=0.2, options=options)(*linear_problem).success.all()

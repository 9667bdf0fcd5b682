import pytest
import torch
import torchattacks

from advsieve.attacks import TorchAttack
from advsieve.attacks.library import library_attacks
from advsieve.errors import InputError
from advsieve.pixels import as_float

QUICKER = {"Square": {"n_queries": 50}, "Pixle": {"restarts": 2}, "GN": {"std": 0.01}}


@pytest.mark.parametrize("name", sorted(library_attacks().keys() - {"AutoAttack"}))
def test_every_attack_runs_by_name_and_repeats(small_problem, name):
    model, images, labels = small_problem(count=2)
    attack = TorchAttack(name=name, options=QUICKER.get(name, {}))
    result = attack(model, images, labels)
    assert torch.equal(result.images, attack(model, images, labels).images)
    if name not in ("VANILA", "OnePixel", "Square"):
        assert not torch.equal(result.images, as_float(images))


def test_gives_the_librarys_own_result(small_problem):
    model, images, labels = small_problem()
    ours = TorchAttack(name="MIFGSM", eps=0.02, steps=4, options={"alpha": 0.004}, pixels="float")
    theirs = torchattacks.MIFGSM(model, eps=0.02, steps=4, alpha=0.004)(as_float(images), labels)
    assert ((ours(model, images, labels).images - theirs).abs() < 1e-6).float().mean() > 0.995


def test_the_step_grows_with_the_budget(small_problem):
    model, images, labels = small_problem()
    result = TorchAttack(name="BIM", eps=0.3, steps=2)(model, images, labels)
    assert (result.images - as_float(images)).abs().max().item() == pytest.approx(76 / 255)


@pytest.mark.parametrize("eps", [0.05, 0.5])
def test_rounding_stays_inside_an_l2_budget(small_problem, eps):
    model, images, labels = small_problem()
    attack = TorchAttack(name="PGDL2", eps=eps)
    norms = (attack(model, images, labels).images - as_float(images)).flatten(1).norm(dim=1)
    assert attack.effective_eps is None
    assert 0.8 * eps < norms.min() <= norms.max() <= eps


def test_the_librarys_deepfool_survives_rounding(cifar):
    model, images, labels = cifar
    assert TorchAttack(name="DeepFool")(model, images[:2], labels[:2]).success.all()


def test_targets_and_seeds_reach_the_library(small_problem, capsys):
    model, images, labels = small_problem()
    first, second = (
        TorchAttack(name="PGD", eps=0.3, target="next", seed=seed)(model, images, labels) for seed in (0, 1)
    )
    assert torch.equal(first.logits.argmax(1), (labels + 1) % 5)
    assert not torch.equal(first.images, second.images)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("settings", [{"name": "APGD", "options": {"loss": "dlr"}}, {"name": "APGDT"}])
def test_dlr_losses_work_on_two_classes(small_problem, settings):
    assert TorchAttack(eps=0.2, **settings)(*small_problem(classes=2)).success.all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "pgd"}, "one of APGD"),
        ({"name": "PGD", "options": {"stepz": 1}}, "alpha, random_start"),
        ({"name": "PGD", "options": {"eps": 0.1}}, "beside options"),
        ({"name": "PGD", "eps": 8}, "8/255"),
        ({"name": "OnePixel", "eps": 0.1}, "has no eps"),
        ({"name": "FGSM", "steps": 3}, "has no steps"),
        ({"name": "APGD", "options": {"norm": "L3"}}, "norm must be"),
        ({"name": "AutoAttack", "options": {"version": "best"}}, "refuses AutoAttack"),
        ({"name": "AutoAttack", "target": 0}, "no targeted mode"),
    ],
)
def test_refuses_bad_settings_before_any_work(settings, message):
    with pytest.raises(InputError, match=message):
        TorchAttack(**settings)


@pytest.mark.parametrize("options", [{}, {"multi_targeted": True}])
def test_fab_in_l1_moves_the_steepest_pixels_and_keeps_its_budget(linear_problem, options):
    model, images, labels = linear_problem

    def lengths(eps):
        attack = TorchAttack(name="FAB", eps=eps, pixels="float", options={"norm": "L1"} | options)
        result = attack(model, images, labels)
        return (result.images - images).flatten(1).abs().sum(1), result.success

    # On a linear model no change is shorter in L1 than the gap over the steepest slope.
    logits, weight = model(images).detach(), model[1].weight.detach()
    gaps = logits.gather(1, labels[:, None]) - logits
    least = (gaps / (weight[labels][:, None] - weight).abs().amax(2)).nan_to_num(torch.inf).amin(1)
    found, success = lengths(10.0)
    assert success.all()
    assert ((least <= found) & (found < 1.2 * least)).all()
    budget = float(found.sort().values[3:5].mean())
    limited, success = lengths(budget)
    assert torch.equal(success, found < budget)
    assert limited.max() <= budget

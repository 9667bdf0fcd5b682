from dataclasses import dataclass

import pytest
import torch
from torch import nn

from advsieve.attacks import BIM, FGSM, MIM, PGD, UAP, Attack, CarliniWagner, DeepFool
from advsieve.errors import InputError
from advsieve.pixels import as_float


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, values):
        return self.function(values)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (FGSM, {"eps": 8}, "write 8/255"),
        (FGSM, {"eps": 0}, "above 0"),
        (FGSM, {"eps": float("nan")}, "above 0"),
        (PGD, {"eps": 0.003}, "less than one grey level"),
        (PGD, {"pixels": "int8"}, "'uint8' or 'float'"),
        (PGD, {"seed": -1}, "seed"),
        (PGD, {"precision": "half"}, "precision"),
        (BIM, {"steps": 0}, "steps"),
        (BIM, {"steps": 2.5}, "steps"),
        (BIM, {"steps": True}, "steps"),
        (BIM, {"step_size": 2}, "2/255"),
        (BIM, {"target": "worst"}, "least_likely"),
        (BIM, {"target": -1}, "greater than or equal to 0"),
        (BIM, {"target": True}, "a number"),
        (MIM, {"decay": -1}, "decay"),
        (DeepFool, {"candidates": 1}, "candidates=1: .* equal to 2"),
        (DeepFool, {"margin": -1}, "margin"),
        (CarliniWagner, {"initial_c": 0}, "initial_c"),
        (CarliniWagner, {"tanh_scale": 1}, "tanh_scale"),
        (CarliniWagner, {"search": "binary"}, "'warm' or 'restart'"),
        (UAP, {"eps": 10}, "write 10/255"),
    ],
)
def test_refuses_a_bad_setting(kind, settings, message):
    with pytest.raises(InputError, match=message):
        kind(**settings)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m, x, y: (m, x.float(), y), r"lie in \[0, 1\]"),
        (lambda m, x, y: (m, x / 255 * torch.nan, y), r"lie in \[0, 1\]"),
        (lambda m, x, y: (m, x[0], y), "N x C x H x W"),
        (lambda m, x, y: (m, x[:, :1], y), r"fails on images of shape \(1, 12, 12\)"),
        (lambda m, x, y: (m, x, y[1:]), "labels of shape"),
        (lambda m, x, y: (m, x, y.float()), "integer"),
        (lambda m, x, y: (m, x, y.tolist()), "torch tensor"),
        (lambda m, x, y: (m, x, y + 5), "classes are 0 to 4"),
        (lambda m, x, y: (m.forward, x, y), "nn.Module"),
        (lambda m, x, y: (m.append(nn.Softmax(1)), x, y), "probabilities"),
        (lambda m, x, y: (m.append(Apply(lambda z: z[..., None])), x, y), "must return logits"),
        (lambda m, x, y: (m.append(Apply(lambda z: z[:, :1].sigmoid())), x, y * 0), "Remove its sigmoid"),
        (lambda m, x, y: (m.append(Apply(lambda z: z * torch.nan)), x, y), "NaN"),
        (lambda m, x, y: (m.insert(0, Apply(torch.round)), x, y), "no gradient"),
        (lambda m, x, y: (m.insert(0, Apply(lambda z: torch.from_numpy(z.numpy()))), x, y), "no gradient"),
    ],
)
def test_refuses_bad_arguments(small_problem, spoil, message):
    with pytest.raises(InputError, match=message):
        BIM()(*spoil(*small_problem()))


def test_effective_eps():
    assert BIM(eps=0.03).effective_eps == 7 / 255
    assert BIM(eps=0.03, pixels="float").effective_eps == 0.03
    assert DeepFool().effective_eps is None
    assert all(FGSM(eps=levels / 255).effective_eps == levels / 255 for levels in range(1, 256))


def test_transfer_crafts_on_one_model_and_is_judged_by_the_other(small_problem):
    model, images, labels = small_problem()
    unmoved = nn.Sequential(model, Apply(lambda logits: logits * 0 + torch.arange(5.0)))
    direct, transferred = (
        BIM(eps=0.2)(model, images, labels),
        BIM(eps=0.2)(model, images, labels, judge=unmoved),
    )
    assert direct.success.all()
    assert torch.equal(transferred.images, direct.images)
    assert torch.equal(transferred.logits, torch.arange(5.0).expand(6, 5))
    assert torch.equal(transferred.success, labels != 4)
    with pytest.raises(InputError, match="same 5 classes"):
        BIM()(model, images, labels, judge=small_problem(classes=7)[0])


@pytest.mark.parametrize("kind", [BIM, CarliniWagner])
def test_class_0_is_a_target_and_keeping_ones_label_is_no_success(linear_problem, kind):
    model, images, labels = linear_problem
    labels = torch.cat([torch.tensor([0]), labels[1:]])
    result = kind(target=0, **{"eps": 0.3} if kind is BIM else {})(model, images, labels)
    assert (result.logits.argmax(1) == 0).all()
    assert result.success.any()
    assert torch.equal(result.success, labels != 0)
    with pytest.raises(InputError, match="classes are 0 to 3"):
        kind(target=4)(model, images, labels)


def test_random_targets_follow_the_seed_and_the_image(small_problem):
    model, images, labels = small_problem(count=40)

    def reached(seed, rows):
        result = BIM(eps=0.5, target="random", seed=seed)(model, images[rows], labels[rows])
        assert result.success.all()
        return result.logits.argmax(1)

    everything = reached(0, slice(None))
    assert set(((everything - labels) % 5).tolist()) == {1, 2, 3, 4}
    assert torch.equal(reached(0, slice(30, 40)), everything[30:])
    assert not torch.equal(reached(1, slice(None)), everything)


def test_the_base_class_batches_a_users_attack_and_holds_it_to_its_budget(small_problem):
    sizes = []

    @dataclass(frozen=True, kw_only=True)
    class Reckless(Attack):
        effective_eps = 3 / 255

        def craft(self, model, images, goal):
            sizes.append(len(images))
            images[:, 0] = torch.nan
            return images.add_(5)

    model, images, labels = small_problem(count=130)
    expected = (images.int() + 3).clamp(max=255).to(torch.uint8)
    expected[:, 0] = images[:, 0]
    assert torch.equal(Reckless()(model, images, labels).images, as_float(expected))
    assert sizes == [64, 64, 2]

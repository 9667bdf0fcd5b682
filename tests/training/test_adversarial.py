import copy

import pytest
import torch
from torch import nn

from advsieve.attacks.adversarial_training import Adversary
from advsieve.cache.entries import Draft
from advsieve.engine.stages.learning import Training
from advsieve.models.target import Target
from advsieve.randomness import seeded
from advsieve.rank import Rank
from advsieve.training.classification import Augmentation, Classify
from advsieve.training.muon import Muon
from advsieve.training.task import Recipe, TrainingTask

PLAIN = Classify(Augmentation())


def brittle_data(count=400):
    """Tsipras et al. 2019: one large feature that is mostly right, and many small ones that always are."""
    with seeded(0):
        labels = torch.arange(count) % 2
        signs = 2.0 * labels[:, None] - 1
        large = 0.25 * signs * torch.where(torch.rand(count, 1) < 0.9, 1, -1)
        small = 0.04 * signs + 0.02 * torch.randn(count, 35)
    return (0.5 + torch.cat([large, small], 1)).view(count, 1, 6, 6), labels


def trained(folder, network, task, **recipe):
    folder.mkdir(exist_ok=True)
    usual = {"optimizer": "adam", "learning_rate": 0.1, "epochs": 8, "batch_size": 50}
    Training(Draft(folder), Rank(), 0, "32-true", "").train(network, task, Recipe(**usual | recipe))
    return network


def linear():
    with seeded(0):
        return Target(nn.Sequential(nn.Flatten(), nn.Linear(36, 2)), [0.5], [1.0])


def test_it_learns_the_robust_feature_where_plain_training_learns_the_brittle_ones(tmp_path):
    images, labels = columns = brittle_data()

    def certified_accuracy(network):
        lead = (network(images) @ torch.tensor([-1.0, 1.0])) * (2 * labels - 1)
        return (lead > 0.1 * network.network[1].weight.diff(dim=0).abs().sum()).float().mean()

    plain = trained(tmp_path / "plain", linear(), TrainingTask(PLAIN, columns))
    robust = trained(tmp_path / "robust", linear(), Adversary(eps=0.1).task(PLAIN, columns))
    assert certified_accuracy(plain) < 0.1
    assert certified_accuracy(robust) > 0.85


@pytest.mark.parametrize(("done", "share"), [(0.1, 0.25), (0.4, 1), (1, 1)])
def test_the_attack_is_a_linear_models_worst_case_and_leaves_the_network_as_it_was(done, share):
    images, labels = brittle_data(8)
    network = nn.Sequential(nn.BatchNorm2d(1), *linear().network)
    before = copy.deepcopy(network.state_dict())
    attacked = Adversary(eps=0.08, ramp=0.4).perturb(done, network, images, labels)
    away = -network[2].weight.diff(dim=0).sign() * (2 * labels[:, None] - 1)
    torch.testing.assert_close((attacked - images).flatten(1), 0.08 * share * away)
    torch.testing.assert_close(network.state_dict(), before)
    assert network.training
    assert all(weight.grad is None for weight in network.parameters())


def test_a_teachers_answers_are_learnt_in_place_of_the_labels(tmp_path):
    images, labels = columns = brittle_data()
    contrary = Classify(
        Augmentation(), lambda batch: (batch[:, 0, 1:].mean((1, 2)) - 0.5)[:, None] * torch.tensor([50, -50])
    )
    network = trained(tmp_path, linear(), Adversary(eps=0.001).task(contrary, columns))
    assert (network(images).argmax(1) != labels).float().mean() > 0.95


def test_a_stopped_training_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    task, shares = Adversary(eps=0.1, ramp=1).task(PLAIN, brittle_data(100)), []

    def run(folder, stop_after=1):
        def curriculum(done):
            if done > stop_after:
                raise TimeoutError
            shares.append(done)
            return task.curriculum(done)

        with seeded(0):
            network = nn.Sequential(nn.Flatten(), nn.Linear(36, 32), nn.BatchNorm1d(32), nn.Linear(32, 2))
        stopping = TrainingTask(PLAIN, task.training, curriculum=curriculum)
        return trained(tmp_path / folder, network, stopping, optimizer="muon", epochs=4).state_dict()

    with pytest.raises(TimeoutError):
        run("stopped", 0.7)
    shares.clear()
    resumed = run("stopped")
    assert shares == [5 / 8, 6 / 8, 7 / 8, 1]
    torch.testing.assert_close(resumed, run("unbroken"), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(48, 32, 3, 3), (64, 32)])
def test_muon_steps_as_torchs_does_on_a_matrix_and_as_adamw_on_a_bias(shape):
    with seeded(0):
        ours = [nn.Parameter(torch.randn(shape)), nn.Parameter(torch.randn(7))]
        gradients = [[torch.randn_like(weight) for weight in ours] for _ in range(3)]
    start = ours[0].detach().flatten(1).clone()
    matrix, bias = theirs = [nn.Parameter(start.clone()), copy.deepcopy(ours[1])]
    settings = {"lr": 0.1, "weight_decay": 0.1}
    optimizers = [
        Muon(ours, **settings),
        torch.optim.Muon([matrix], momentum=0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW([bias], **settings),
    ]
    for step in gradients:
        for own, other, gradient in zip(ours, theirs, step, strict=True):
            own.grad, other.grad = gradient.clone(), gradient.view_as(other).clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours[0].flatten(1) - matrix).norm() < 0.05 * (matrix - start).norm()
    torch.testing.assert_close(ours[1], bias)

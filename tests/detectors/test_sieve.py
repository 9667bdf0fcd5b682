from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from skimage import data as photos

from advsieve.attacks import CarliniWagner
from advsieve.detectors import Sieve
from advsieve.detectors.sieve.alignment import alignment_map, decision_gradient
from advsieve.detectors.sieve.fusion import FUSIONS, Evidence
from advsieve.detectors.sieve.harmless import EDITS, rounded
from advsieve.detectors.sieve.pattern import log_energy
from advsieve.detectors.sieve.predictor import Predictor
from advsieve.detectors.sieve.synthetic import CoarsePairs, SyntheticPairs
from advsieve.detectors.sieve.windows import weighted_windows
from advsieve.errors import NotRunError
from advsieve.evaluation.controls import matched_noise
from advsieve.models.tuned import TunedModel
from advsieve.pixels import as_uint8


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def primed(levels):
    predictor = Predictor(levels.shape[1])
    predictor.prime(weighted_windows(levels))
    return predictor


@pytest.mark.parametrize("channels", [1, 3])
def test_the_predictor_never_sees_the_value_that_it_predicts(channels):
    levels = 128 + 20 * noise(4, channels, 12, 12)
    predictor = primed(levels)
    for weight in predictor.parameters():
        weight.data += 0.1 * noise(*weight.shape)
    moved = levels.clone()
    moved[:, 0, 6, 6] += 10
    before, after, brighter = predictor(levels), predictor(moved), predictor(levels + 30)
    assert (after.error - before.error)[:, 0, 4, 4].tolist() == pytest.approx([10] * 4, abs=1e-2)
    assert after.spread[:, 0, 4, 4].tolist() == pytest.approx(before.spread[:, 0, 4, 4].tolist(), abs=1e-2)
    torch.testing.assert_close(brighter.error, before.error, atol=1e-2, rtol=0)


def test_the_linear_predictor_reaches_the_noise_that_no_neighbour_explains():
    """Three copies of one plane, each with its own unit noise: the best error has a variance of 1 + 1/2."""
    levels = 128 + 30 * noise(20, 1, 24, 24) + noise(20, 3, 24, 24, seed=1)
    assert primed(levels)(levels).error.var().item() == pytest.approx(1.5, rel=0.08)


def test_alignment_tells_a_small_attack_from_noise_of_its_size(cifar_target, real_split):
    target, images = TunedModel(cifar_target), real_split("cifar10", "train")[0]
    predictor, clean = primed(images[:100]), images[100:124]
    attacked = as_uint8(CarliniWagner(margin=5)(target, clean, target.logits(clean).argmax(1)).images)
    harmless, noisy, adversarial = (
        alignment_map(predictor(each.float()), decision_gradient(target, each)[0]).sum((1, 2, 3))
        for each in (clean, matched_noise(clean, attacked, 0), attacked)
    )
    assert max(harmless.median().abs(), noisy.median().abs()) < 1
    assert adversarial.median() > 4


@pytest.mark.parametrize(("validation", "scaled_on"), [(10, 50), (60, 60)])
def test_fit_images_make_up_for_few_validation_images(validation, scaled_on, monkeypatch):
    images, seen = as_uint8(torch.sigmoid(noise(45 + validation, 1, 28, 28))), []
    data = SimpleNamespace(
        fit=SimpleNamespace(clean=images[validation:]),
        validation=SimpleNamespace(clean=images[:validation]),
        seed=0,
        precompute=lambda function, rows: function(rows),
        train=lambda *arguments: None,
    )
    monkeypatch.setattr(Sieve, "fit_evidence", lambda self, images, seed: seen.append(images))
    Sieve(channels=1, examples=100, use_target=False).fit(data)
    assert torch.equal(seen[0], images[:scaled_on])


def test_evidence_is_minus_the_logarithm_of_the_tail():
    evidence = Evidence()
    evidence.fit(noise(20_000))
    values = torch.tensor([0.0, 1, 2, 3])
    assert evidence(values).tolist() == pytest.approx(-stats.norm.logsf(values), abs=0.3)


@given(st.lists(st.integers(-5, 5), min_size=20, max_size=200))
def test_evidence_rises_strictly_whatever_ties_it_was_fitted_on(harmless):
    evidence = Evidence()
    evidence.fit(torch.tensor(harmless))
    weighed = evidence(torch.linspace(-50, 50, 401))
    assert weighed.isfinite().all()
    assert (weighed > 0).all()
    assert (weighed.diff() > 0).all()


@pytest.mark.parametrize("name", FUSIONS)
@given(data=st.data())
def test_no_signal_can_lower_the_score_and_each_can_flag_alone(name, data):
    signals = sorted({signal for route in FUSIONS[name].routes for signal in route})
    evidence = {signal: data.draw(st.floats(0.01, 50)) for signal in signals}
    raised = data.draw(st.sampled_from(signals))

    def score(rise):
        values = evidence | {raised: evidence[raised] + rise}
        return FUSIONS[name].parts({key: torch.tensor([values[key]]).double() for key in values}).sum()

    assert score(1) >= score(0) > 0
    assert score(1e4) > 1e3


@pytest.mark.parametrize("edit", EDITS)
def test_every_harmless_edit_changes_a_photo_but_keeps_it(edit):
    photo = photos.astronaut()[100:164, 200:264].transpose(2, 0, 1).astype(np.float32)
    edited = [rounded(edit(np.random.default_rng(seed), photo)).numpy() for seed in range(10)]
    assert np.median([np.abs(each - photo).mean() for each in edited]) > 0.3
    assert min(np.corrcoef(each.ravel(), photo.ravel())[0, 1] for each in edited) > 0.95


@pytest.mark.parametrize("kind", [SyntheticPairs, CoarsePairs])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_synthetic_pair_depends_on_its_position_alone(channels, kind):
    tiles = (128 + 20 * noise(5, channels, 28, 28)).to(torch.uint8)
    synthetic = kind(tiles, tiles, (3 * noise(5, channels, 28, 28)).short(), 48, seed=0)
    pairs = synthetic[torch.arange(48)]
    assert torch.equal(synthetic[torch.tensor([30, 2])], pairs[[30, 2]])
    assert (pairs[:, 0] != pairs[:, 1]).flatten(1).any(1).all()


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 45, 70)])
def test_without_a_target_it_reads_and_explains_any_size(shape):
    images = (128 + 20 * noise(3, *shape)).to(torch.uint8)
    sieve = Sieve(channels=shape[0], use_target=False)
    explained = sieve.explain(images)
    torch.testing.assert_close(sum(explained.evidence.values()), sieve.score(images))
    assert explained.heat.shape == (3, *shape[1:])
    assert explained.heat.amax((1, 2)).tolist() == [1, 1, 1]
    assert not sieve.needs.target
    for row, name in enumerate(explained.strongest):
        assert explained.evidence[name][row] == max(each[row] for each in explained.evidence.values())


def test_it_explains_many_images_a_batch_at_a_time():
    images, seen = (128 + 20 * noise(40, 1, 32, 32)).to(torch.uint8), []
    sieve = Sieve(channels=1, use_target=False)
    sieve.predictor.register_forward_pre_hook(lambda module, inputs: seen.append(len(inputs[0])))
    explained = sieve.explain(images)
    assert seen == [32, 8]
    torch.testing.assert_close(explained.heat[-2:], sieve.explain(images[-2:]).heat)


def test_by_default_it_has_a_second_network_whose_absent_hub_stops_the_fit_at_once(monkeypatch):
    def unreachable(name):
        raise NotRunError("no hub")

    monkeypatch.setattr("advsieve.detectors.second_network.pretrained_weights", unreachable)
    sieve = Sieve()
    sieve.attach(TunedModel(torch.nn.Linear(1, 2)))
    with pytest.raises(NotRunError, match=r"detector\.second_checkpoint.*second_network=null"):
        sieve.fit(SimpleNamespace(fit=SimpleNamespace(clean=None)))
    assert set(sieve.evidence) - set(Sieve(second_network=None).evidence) == {"disagreement", "doubt"}


@pytest.mark.parametrize(("shape", "block"), [((2, 3, 8, 12), 4), ((2, 3, 9, 7), 2), ((1, 2, 11, 6), 4)])
def test_log_energy_and_its_gradient_are_those_of_plain_pooling(shape, block):
    responses = noise(*shape).requires_grad_()
    plain = (torch.nn.functional.avg_pool2d(responses.square(), block) + 0.03).log()
    found, direction = log_energy(responses, block), noise(*plain.shape, seed=1)
    assert torch.equal(found, plain)
    assert torch.equal(*(torch.autograd.grad(each, responses, direction)[0] for each in (found, plain)))

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from advsieve.errors import InputError
from advsieve.evaluation.calibration import calibrate, images_needed
from advsieve.evaluation.curves import auroc, roc, sweep
from advsieve.evaluation.rates import (
    UNMEASURABLE,
    Chance,
    Threshold,
    against_chance,
    balanced_accuracy,
    is_above_chance,
    proportion,
)

tied_scores = st.lists(st.integers(0, 12), min_size=2, max_size=40).map(
    lambda values: np.array(values, float)
)


@given(count=st.integers(1, 3000), thousandths=st.integers(1, 999))
def test_the_threshold_is_the_lowest_that_bounds_the_expected_rate(count, thousandths):
    if (count + 1) * thousandths < 1000:
        with pytest.raises(InputError, match=f"at least {images_needed(thousandths / 1000)} "):
            calibrate(np.arange(count), thousandths / 1000)
        return
    # A new clean image is equally likely to fall into each of the count + 1 gaps between the scores.
    gaps_above = count - calibrate(np.arange(count)[::-1], thousandths / 1000)
    assert gaps_above * 1000 <= thousandths * (count + 1) < (gaps_above + 1) * 1000


def test_a_score_at_the_threshold_is_not_flagged():
    assert Threshold(np.ones(100), 0.025).flagged(np.array([1.0, 1.0, 2.0])).count == 1


@pytest.mark.parametrize("count", [0, 1, 17, 50])
def test_without_threshold_noise_intervals_are_those_of_clopper_and_pearson(count):
    outcomes, exact = np.arange(50) < count, stats.binomtest(count, 50).proportion_ci()
    assert (proportion(outcomes).low, proportion(outcomes).high) == pytest.approx(exact)
    rate = Threshold(np.zeros(100), 0.025).flagged(outcomes.astype(float))
    assert (rate.low, rate.high) == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(
    ("calibration", "attacks", "shift"), [(100, 2000, 2), (2000, 100, 2), (400, 400, 4.5)]
)
def test_intervals_cover_the_true_rates_though_the_threshold_is_noisy(calibration, attacks, shift):
    generator, covered, rates = np.random.default_rng(0), [], []
    truth = stats.norm.sf(stats.norm.isf(0.025) - shift), stats.norm.cdf(shift / np.sqrt(2))
    for _ in range(400):
        adversarial = generator.normal(shift, size=attacks)
        rate = Threshold(generator.normal(size=calibration), 0.025).flagged(adversarial)
        rates.append(rate)
        area = auroc(generator.normal(size=attacks), adversarial, np.ones(attacks, bool))
        covered.append(
            [each.low <= true <= each.high for each, true in zip((rate, area), truth, strict=True)]
        )
    assert (np.mean(covered, 0) >= 0.92).all()
    # No wider than it has to be: the middle 95% of the measured rates span what an ideal interval would.
    ideal = np.ptp(np.quantile([rate.value for rate in rates], [0.025, 0.975]))
    assert np.mean([rate.high - rate.low for rate in rates]) < 1.6 * ideal


@given(clean=tied_scores, data=st.data())
def test_curves_and_accuracy_agree_with_scikit_learn(clean, data):
    generator = np.random.default_rng(data.draw(st.integers(0, 99)))
    attacked, success = clean + generator.integers(-2, 6, len(clean)), generator.random(len(clean)) < 0.7
    success[0] = True
    truth, scores = [0] * len(clean) + [1] * success.sum(), np.concatenate([clean, attacked[success]])
    assert auroc(clean, attacked, success).value == pytest.approx(metrics.roc_auc_score(truth, scores))
    expected = metrics.roc_curve(truth, scores, drop_intermediate=False)[:2]
    assert np.allclose(roc(clean, attacked[success]), expected)
    accuracy = balanced_accuracy(clean, attacked[success], 6)
    assert accuracy.value == pytest.approx(metrics.balanced_accuracy_score(truth, scores > 6))


@given(calibration=tied_scores, scores=tied_scores)
def test_each_row_of_the_sweep_is_what_calibrating_to_its_rate_gives(calibration, scores):
    table = sweep(calibration, scores, scores + 1)
    for rate, detected in zip(table["calibrated_fpr"], table["detection_rate"], strict=True):
        assert detected == (scores + 1 > calibrate(calibration, rate + 1e-9)).mean()


@pytest.mark.parametrize(
    ("images", "shift", "verdict"),
    [(1000, 0, Chance.AT), (1000, 1, Chance.ABOVE), (40, 0, Chance.UNKNOWN), (40, 9, Chance.ABOVE)],
)
def test_too_few_images_is_not_chance(images, shift, verdict):
    calibration, clean, attacks = np.random.default_rng(1).normal(size=(3, images))
    threshold = Threshold(calibration, 0.025, clean)
    rates = threshold.flagged(attacks + shift), proportion(clean > threshold.value)
    assert against_chance(*rates) is verdict
    assert is_above_chance(*rates) is (verdict is Chance.ABOVE)
    assert threshold.flagged(np.empty(0)) == UNMEASURABLE
    assert against_chance(UNMEASURABLE, rates[1]) is is_above_chance(UNMEASURABLE, rates[1]) is None

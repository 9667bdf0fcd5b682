import numpy as np
import pytest
from scipy import stats

from advsieve.evaluation.curves import detection_at
from advsieve.evaluation.paired import JobScores, paired_difference
from advsieve.evaluation.rates import mean_of


def scored(calibration, attacked, success):
    return JobScores(calibration, np.empty(0), attacked, success)


def test_the_interval_covers_the_true_difference():
    generator, shifts = np.random.default_rng(0), (2.5, 2.0)
    truth = -np.diff(stats.norm.sf(stats.norm.isf(0.05), shifts))[0]
    rates = []
    for _ in range(60):
        shared, success = generator.normal(size=150), generator.random(150) < 0.9
        one, other = (scored(generator.normal(size=400), shared + shift, success) for shift in shifts)
        rates.append(paired_difference([(one, other)], 0.05))
    assert np.mean([rate.low <= truth <= rate.high for rate in rates]) >= 0.9
    spread = np.std([rate.value for rate in rates])
    assert np.mean([rate.high - rate.low for rate in rates]) < 1.6 * 3.92 * spread


def test_pairing_finds_a_lead_that_the_same_counts_on_other_images_do_not_show():
    order, calibration, success = np.arange(200), np.zeros(100), np.ones(200, bool)
    one = scored(calibration, (order < 110) - 0.5, success)
    nested, apart = (
        paired_difference([(one, scored(calibration, caught - 0.5, success))], 0.05)
        for caught in (order < 100, order >= 100)
    )
    assert (nested.value, apart.value) == pytest.approx((0.05, 0.05))
    assert apart.low < 0 < nested.low
    same = paired_difference([(one, one)], 0.05)
    assert same.low < 0 == same.value < same.high
    assert paired_difference([(one, scored(calibration, one.attacked, ~success))], 0.05).value is None


def test_a_curve_at_fixed_rates_is_the_best_threshold_within_each():
    clean, adversarial = np.random.default_rng(0).integers([[0], [5]], 20, (2, 50)).astype(float)
    rates = np.array([0.001, 0.02, 0.1, 0.5, 1])
    expected = [
        max((adversarial > cut).mean() for cut in range(-1, 20) if (clean > cut).mean() <= rate)
        for rate in rates
    ]
    assert detection_at(rates, clean, adversarial).tolist() == expected


def test_a_mean_has_students_interval():
    values = np.random.default_rng(0).normal(size=9)
    mean = mean_of(values)
    assert (mean.low, mean.high) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))

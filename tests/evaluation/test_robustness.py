"""The metrics of an attack that knew the detector."""

import numpy as np
import pytest
from scipy import stats

from advsieve.evaluation.measurement import ScoredPart
from advsieve.evaluation.outcomes import Outcomes
from advsieve.evaluation.rates import Threshold, proportion
from advsieve.evaluation.robustness import geometric_mean, median_of, robust_accuracy, tramer_bound


def test_robust_accuracy_needs_a_right_and_unflagged_clean_image_and_no_evasion():
    # Wrong when clean; flagged when clean; evaded; fooled but flagged; never fooled.
    attacked, success = np.array([[0, 1, 1, 1, 1], [0, 0, 1, 1, 0]], bool)
    clean, after = np.array([[0.0, 200, 0, 0, 0], [0, 0, 0, 200, 0]])
    part = ScoredPart(Outcomes(clean, clean, clean, attacked, success, clean, clean, clean), clean, after)
    rate = robust_accuracy(part, Threshold(np.arange(100.0), 0.1))
    assert (rate.count, rate.total) == (2, 5)
    assert (rate.low, rate.high) == pytest.approx(stats.binomtest(2, 5).proportion_ci(), abs=0.02)


@pytest.mark.parametrize("count", [7, 20, 101])
def test_a_medians_interval_is_that_of_the_sign_test(count):
    values = np.random.default_rng(count).exponential(size=count)
    median = median_of(values)
    assert median.value == np.quantile(values, 0.5, method="lower")
    assert (median.low, median.high) == tuple(stats.quantile_test(values).confidence_interval())


def test_the_cost_factor_is_a_geometric_mean_with_students_interval():
    ratios = np.random.default_rng(0).lognormal(0.2, 0.3, 40)
    cost, bounds = geometric_mean(ratios), stats.ttest_1samp(np.log(ratios), 0).confidence_interval()
    assert (cost.value, cost.low, cost.high) == pytest.approx([stats.gmean(ratios), *np.exp(bounds)])


def test_five_values_give_a_median_no_interval():
    assert median_of(np.arange(5.0)).low is None


@pytest.mark.parametrize(
    ("robust", "dataset", "eps", "failed"),
    [
        (850, "cifar10", 16, True),
        (750, "cifar10", 16, False),
        (850, "cifar10", 15, None),
        (850, "mnist", 99, None),
    ],
)
def test_tramers_bound_applies_from_twice_the_published_budget(robust, dataset, eps, failed):
    checks = tramer_bound(proportion(np.arange(1000) < robust), dataset, "linf", eps / 255)
    assert [check.failed for check in checks.values()] == ([] if failed is None else [failed])

"""How often the detection rate's interval holds the truth. `pytest -s` prints docs/protocol.md's table."""

import numpy as np
import pytest
from scipy import stats

from advsieve.evaluation.rates import Chance, Threshold, against_chance, proportion

FPR, REPEATS = 0.025, 500
# The scores of clean images, and those of attacks.
KINDS = {
    "bounded": (stats.beta(0.2, 3), stats.beta(20, 20)),
    "heavy-tailed": (stats.t(2), stats.t(2, loc=6)),
    "tied": (stats.poisson(2), stats.poisson(7)),
}


@pytest.mark.parametrize(("calibration", "evaluation"), [(40, 40), (100, 40), (200, 100), (2000, 1000)])
@pytest.mark.parametrize("kind", KINDS)
def test_the_interval_covers_this_thresholds_rate_and_the_exact_ones(kind, calibration, evaluation):
    (clean, attack), generator = KINDS[kind], np.random.default_rng(0)
    calibrations = clean.rvs((REPEATS, calibration), random_state=generator)
    sources = clean.rvs((REPEATS, evaluation), random_state=generator)
    attacks = attack.rvs((REPEATS, evaluation), random_state=generator)
    # An attack on an image that scores high tends to score high too.
    for source, attacked in zip(sources, attacks, strict=True):
        order = np.argsort(stats.rankdata(source) + generator.normal(0, evaluation / 2, evaluation))
        attacked[order] = np.sort(attacked)
    thresholds = [Threshold(own, FPR, more) for own, more in zip(calibrations, sources, strict=True)]
    rates = [threshold.flagged(scores) for threshold, scores in zip(thresholds, attacks, strict=True)]
    low, high = np.array([(rate.low, rate.high) for rate in rates]).T
    truths = attack.sf([threshold.value for threshold in thresholds]), attack.sf(clean.ppf(1 - FPR))
    own, exact = (np.mean((low <= truth) & (truth <= high)) for truth in truths)
    print(f"\n{kind} {calibration} {evaluation}: {own:.1%} {exact:.1%}")
    # The simulation's own standard error is 1%. All of 80 clean scores lie under the exact threshold 13% of
    # the time, and the interval goes no further than the highest.
    assert own >= 0.93
    assert exact >= (0.93 if calibration > 40 else 0.87)


def test_attacks_near_the_top_of_a_bounded_score_are_seen_to_be_caught():
    """One less the top softmax: two of 200 clean images lie as near a boundary as DeepFool's do."""
    generator = np.random.default_rng(0)
    calibration = np.append(generator.beta(0.1, 5, 198).clip(max=0.4), [0.55, 0.6])
    clean, attacks = generator.beta(0.1, 5, 100).clip(max=0.1), generator.uniform(0.49, 0.51, 96)
    threshold = Threshold(calibration, FPR, clean)
    detection = threshold.flagged(attacks)
    assert (detection.count, detection.low > 0.9) == (96, True)
    assert against_chance(detection, proportion(clean > threshold.value)) is Chance.ABOVE


def test_a_blind_detector_is_seldom_above_chance_and_a_good_one_seldom_at_it():
    def verdicts(shift):
        for calibration, clean, attacks in np.random.default_rng(0).normal(size=(200, 3, 100)):
            threshold = Threshold(calibration, FPR, clean)
            yield against_chance(threshold.flagged(attacks + shift), proportion(clean > threshold.value))

    assert list(verdicts(0)).count(Chance.ABOVE) <= 5
    assert list(verdicts(0.9)).count(Chance.AT) <= 5  # It flags 14% of the attacks.


def test_the_scale_of_the_scores_does_not_matter():
    calibration, clean, attacks = np.random.default_rng(0).normal([[0], [0], [2]], 1, (3, 60))
    rates = [
        Threshold(scale(calibration), FPR, scale(clean)).flagged(scale(attacks))
        for scale in (np.asarray, np.tanh, np.exp)
    ]
    assert rates[0] == rates[1] == rates[2]

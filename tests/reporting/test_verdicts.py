"""The sentence above a leaderboard, and the test of a lead behind it."""

import numpy as np
import pytest
from scipy.stats import binomtest, norm

from advsieve.evaluation.paired import JobScores
from advsieve.reporting.report.leaderboard import judged_leaderboard
from advsieve.results.boards import make_boards
from advsieve.results.comparing import rivals, unbeaten, verdict
from advsieve.results.pooling import pool_records
from advsieve.results.record import Record

FPR = 0.025


@pytest.fixture
def board(job):
    """Make a board from each detector's scores by attack."""

    def make(scores):
        records = []
        for detector, by_attack in scores.items():
            for attack, own in by_attack.items():
                settings = {
                    "samples__evaluation": str(len(own.clean)),
                    "detector": detector,
                    "attack": attack,
                }
                records.append(Record("s", job(own.detection_rate(FPR), **settings).content, None, own))
        return make_boards(pool_records(records))[0]

    return make


def drawn(generator, rates, images=100):
    """Return one detector's scores by attack. At its exact threshold, it detects `rates`."""
    calibration, clean = generator.normal(size=200), generator.normal(size=images)
    shifts = norm.ppf(1 - FPR) + norm.ppf(rates)
    return {
        f"attack{n}": JobScores(
            calibration, clean, generator.normal(shift, size=images), np.ones(images, bool)
        )
        for n, shift in enumerate(shifts)
    }


def sharp(missed, images=200):
    """Return scores that leave no doubt about the threshold, with these images `missed`."""
    attacked = np.ones(images)
    attacked[missed] = -1
    return JobScores(np.zeros(200), np.zeros(images), attacked, np.ones(images, bool))


@pytest.mark.parametrize(
    "truth",
    [
        [[0.6]] * 6,
        # The lowest of five equal rates looks lower than one of them alone.
        [[0.6, 0.99, 0.99, 0.99, 0.99], [0.6] * 5],
    ],
)
def test_among_equal_worst_cases_a_lead_is_rarely_called_significant(board, truth):
    generator, false_leads = np.random.default_rng(0), 0
    for _ in range(40):
        equals = board({f"d{n}": drawn(generator, rates) for n, rates in enumerate(truth)})
        false_leads += len(unbeaten(equals)) < len(rivals(equals))
    assert false_leads <= 2


@pytest.mark.parametrize("others", [0, 8])
def test_the_test_is_no_bolder_than_mcnemars_exact_one_with_bonferronis_correction(board, others):
    comparisons, significant = (2 + others) * (1 + others) // 2, []
    for lead in (4, 8, 12, 16, 22, 40):
        scores = {"one": {"a": sharp(slice(3))}, "two": {"a": sharp(slice(3, 6 + lead))}}
        scores |= {f"weak{n}": {"a": sharp(slice(150))} for n in range(others)}
        significant.append(not unbeaten(board(scores)))
        assert not significant[-1] or binomtest(3, 6 + lead).pvalue < 0.05 / comparisons
    assert significant[3] == (others == 0)
    assert significant[-1]


def test_the_lead_is_tested_on_the_worst_case_and_not_on_the_same_attack(board):
    scores = {
        "one": {"a": sharp([]), "b": sharp(slice(100))},
        "two": {"a": sharp(slice(98, None)), "b": sharp([])},
        "three": {"a": sharp(slice(180)), "b": sharp([])},
        "partial": {"a": sharp([])},
    }
    assert verdict(board(scores)) == (
        "one and two are tied: one ranks first and detects 50.0% of its worst attack, b, "
        "at 2.0% false alarms, but its lead over two is not significant "
        "(5% level, corrected for 6 comparisons)."
    )
    del scores["two"]
    assert verdict(board(scores)) == (
        "one leads: it detects 50.0% of its worst attack, b, at 2.0% false alarms, "
        "and its lead over three is significant (5% level, corrected for 2 comparisons)."
    )


def test_a_detector_alone_or_at_chance_is_not_called_a_leader(board, job):
    assert verdict(board({"one": {"a": sharp(slice(196))}})) == (
        "one detects 2.0% (at chance) of the one attack measured, a, at 2.0% false alarms; "
        "no other detector met the same attacks."
    )
    assert verdict(make_boards(pool_records([job(None)]))[0]).startswith("No detector is ranked")


def test_false_alarms_on_another_attack_are_not_given_as_those_of_the_worst(job):
    worst, other = job(0.4, attack="cw"), job(0.9)
    other.content["figures"]["false_positive_rate"]["value"] = 0.04
    assert "cw, at up to 4.0% false alarms" in verdict(make_boards(pool_records([worst, other]))[0])


def test_a_detector_that_no_attack_reached_does_not_rank_first(job):
    jobs = [job(None, detector="one", attack=attack) for attack in ("cw", "pgd")] + [job(0.5, detector="two")]
    assert verdict(make_boards(pool_records(jobs))[0]).startswith("two detects 50.0%")


@pytest.mark.parametrize(("missed", "best"), [(196, set()), (100, {(0, 1), (0, 3)})])
def test_a_mean_at_chance_is_not_set_in_bold(board, missed, best):
    scores = {"one": {"a": sharp(slice(missed))}, "two": {"a": sharp(slice(199))}}
    assert judged_leaderboard(board(scores)).best == best

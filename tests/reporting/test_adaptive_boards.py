"""How attacks that knew the detector are ranked and doubted."""

import re

import pytest

from advsieve.evaluation.checks import Check
from advsieve.reporting.report.leaderboard import TABLES
from advsieve.results.boards import make_boards
from advsieve.results.files import read_results, result_csv
from advsieve.results.pooling import pool_records

AIMED = {"attack": "adaptive", "attack_knew_detector": "true"}


@pytest.fixture
def measured(job):
    def measure(detector, evasion, eps="1/255", cost=None, failed=0, method="ensemble", **others):
        record = job(
            0.0, detector=detector, evasion=evasion, eps=eps, attack__method=method, **AIMED | others
        )
        record.content["figures"]["failed_checks"] = {"value": failed}
        if cost:
            factor = {"value": cost, "low": cost - 0.01, "high": cost + 0.01, "total": 100}
            record.content["figures"]["evasion_cost_linf"] = factor
        return record

    return measure


def places(*jobs):
    (board,) = make_boards(pool_records(jobs))
    return board.ranked_budget, {name: place for name, (place, _) in board.adaptive_ranks.items()}


def test_only_the_ensemble_is_ranked_by_evasion_and_then_by_cost(measured, tmp_path):
    jobs = [measured("cheap", 0.8, cost=1.1), measured("single", 0.1, method="orthogonal")]
    jobs += [measured("dear", 0.8, cost=1.3), measured("same", 0.8, cost=1.1)]
    jobs += [measured("unmeasured", 0.8), measured("strong", 0.4, failed=2)]
    (tmp_path / "s.csv").write_bytes(result_csv(pool_records(jobs)))
    (board,) = make_boards(read_results(tmp_path, "s"))
    ranking = [(place, name) for place, name, *_ in TABLES["adaptive_ranking"](board).rows]
    assert ranking == [("1", "strong"), ("2", "dear"), ("3", "cheap"), ("3", "same"), ("5", "unmeasured")]
    table = TABLES["leaderboard"](board)
    column = {row[0]: row[table.header.index("adaptive: evasion at 1/255")] for row in table.rows}
    assert re.fullmatch(r"rank 1: 40.0% .* of \d+, failed a check", column["strong"])
    assert column["single"] == "not run"
    assert "adaptive evasion, highest" in table.header
    (all_ranked,) = make_boards(pool_records(jobs[2:]))
    assert "adaptive evasion, highest" not in TABLES["leaderboard"](all_ranked).header


def test_all_are_ranked_at_one_budget_the_smallest_that_most_have_met(measured):
    large = [measured("a", 0.9, "16/255"), measured("b", 1, "16/255")]
    small = [measured("a", 0.6, "2/255"), measured("b", 0.5, "2/255")]
    assert places(*large, *small) == ("2/255", {"b": 1, "a": 2})
    assert places(*large, small[1]) == ("16/255", {"a": 1, "b": 2})
    in_l2 = measured("c", 0.1, "2/255", attack__norm="l2")
    assert places(*small, in_l2) == ("2/255", {"b": 1, "a": 2})


def test_of_two_attacks_on_a_detector_the_stronger_counts(measured):
    short, long = measured("a", 0.2, attack__steps="5"), measured("a", 0.7, attack__steps="100")
    for jobs in ([short, long], [long, short]):
        assert places(*jobs, measured("b", 0.5))[1] == {"b": 1, "a": 2}


def test_evasion_that_falls_as_the_budget_grows_is_doubted(job):
    def doubts(**others):
        jobs = [job(0.0, eps="2/255", evasion=0.6, **AIMED), job(0.0, eps="16/255", **AIMED, **others)]
        return [doubt for board in make_boards(pool_records(jobs)) for doubt in board.doubts]

    (doubt,) = doubts(evasion=0.5)
    assert "falls to 50.0%, from 60.0% at 2/255" in doubt
    assert not doubts(evasion=0.6)
    assert not doubts(evasion=0.5, detector="another")


def test_a_result_keeps_its_checks_in_its_file_and_its_row(result, tmp_path):
    made = result(1, checks={"queries": Check(3, 100, 2), "gradient": Check(2, 100, 2)})
    (tmp_path / "result.json").write_bytes(made.to_json())
    loaded = type(made).load(tmp_path)
    assert loaded.checks == made.checks
    assert pool_records([loaded.record()])[0]["failed_checks"].value == 1

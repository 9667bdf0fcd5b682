"""How attacks that knew the detector are ranked and doubted."""

from advsieve.evaluation.checks import Check
from advsieve.reporting.report.leaderboard import TABLES
from advsieve.results.boards import make_boards
from advsieve.results.files import read_results, result_csv
from advsieve.results.pooling import pool_records

AIMED = {"attack": "adaptive", "attack_knew_detector": "true"}


def test_only_the_ensemble_is_ranked_and_by_what_an_evasion_costs(job, tmp_path):
    def measured(detector, cost, failed=0):
        record = job(0.0, detector=detector, evasion=1, attack__method="ensemble", **AIMED)
        factor = {"value": cost, "low": cost - 0.01, "high": cost + 0.01, "total": 100}
        record.content["figures"] |= {"evasion_cost_l2": factor, "failed_checks": {"value": failed}}
        return record

    single = job(0.0, detector="single", evasion=0.1, attack__method="orthogonal", **AIMED)
    jobs = [measured("cheap", 1.1), single, measured("dear", 1.3, failed=2), measured("same", 1.1)]
    (tmp_path / "s.csv").write_bytes(result_csv(pool_records(jobs)))
    (board,) = make_boards(read_results(tmp_path, "s"))
    ranking = [(place, name, checks) for place, name, *_, checks in TABLES["adaptive_ranking"](board).rows]
    assert ranking == [("1", "dear", "2 failed"), ("2", "cheap", "passed"), ("2", "same", "passed")]
    table = TABLES["leaderboard"](board)
    column = {row[0]: row[table.header.index("adaptive: L2 cost factor")] for row in table.rows}
    assert column["dear"] == "rank 1: 1.300 (1.290-1.310), failed a check"
    assert column["single"] == "not run"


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

import time

from advsieve.cli import dispatch
from advsieve.doctor import visit
from advsieve.doctor.checks import Check
from advsieve.doctor.examination import HELD, EachAlone, Report
from advsieve.workdir import Workdir


def test_it_passes_on_two_ranks_and_leaves_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(visit, "SECONDS_TO_TRAIN", 600)  # Other tests share the machine.
    assert dispatch(["doctor", f"workdir={tmp_path}"]) == 0
    output = capsys.readouterr().out
    for words in ("torch 2.", "Rank 0:", "Training on all ranks", "PGD, 10 steps", "All checks passed."):
        assert words in output
    assert not list(tmp_path.iterdir())


def test_a_failure_names_its_ranks(capsys):
    reports = [Report("", [Check("Some error", found, 1)]) for found in (0.5, float("nan"), 3)]
    reports[0].errors.append("no kernel image")
    assert visit.print_checks("", reports) == 2
    output = capsys.readouterr().out
    assert "FAILED on rank 1, 2" in output
    assert "FAILED on rank 0: no kernel image" in output


def test_a_work_directory_whose_locks_do_not_reach_a_rank_fails(tmp_path):
    def verdicts():
        return [check.passed for check in EachAlone(Workdir(tmp_path)).storage()]

    assert verdicts() == [False]
    with Workdir(tmp_path).lock(HELD):
        assert verdicts() == [True, True]
    assert verdicts() == [True, False]


def test_a_training_that_hangs_is_given_up(monkeypatch, capsys):
    exits = []
    monkeypatch.setattr(visit.os, "_exit", exits.append)
    with visit.giving_up_after(0.01):
        time.sleep(0.5)
    assert exits == [1]
    assert "NCCL_DEBUG" in capsys.readouterr().out

"""Results as Python objects, and that every output shows the same of them."""

import json

import numpy as np
import pytest
from sklearn import metrics

from advsieve.errors import InputError
from advsieve.reporting.report.leaderboard import leaderboard
from advsieve.reporting.terminal import print_result
from advsieve.results import Result, Results
from advsieve.results.files import read_results, result_csv
from advsieve.results.pooling import pool_records
from advsieve.results.result import HEADLINE
from advsieve.sweeps.description import description
from advsieve.sweeps.summary import group_seeds, print_summary, rankings
from advsieve.tracking.store import Run

SHIFTS = {("ebd", "fgsm"): 1, ("ebd", "pgd"): 4, ("sid", "fgsm"): 4, ("sid", "pgd"): 3}


@pytest.fixture(scope="module")
def results(result):
    return Results(result(by, detector=detector, attack=attack) for (detector, attack), by in SHIFTS.items())


def test_a_result_comes_back_from_its_file(result, tmp_path):
    made = result(2, doubts=["Odd."], code={"model": "abc"})
    (tmp_path / "result.json").write_bytes(made.to_json())
    loaded = Result.load(tmp_path)
    assert (loaded.to_dict(), loaded.rates) == (json.loads(made.to_json()), made.rates)
    with pytest.raises(InputError, match=r"lost its fpr_sweep\.csv"):
        Results([loaded]).plot_roc()
    (tmp_path / "result.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="not a result of format 1: format"):
        Result.load(tmp_path)


def test_the_frame_has_a_row_for_each_job_under_the_names_of_the_file(results):
    for row, each, job in zip(results.to_frame().to_dict("records"), results, SHIFTS, strict=True):
        assert (row["detector"], row["attack"]) == job
        assert [row[name] for name in HEADLINE] == [each.to_dict()[name] for name in HEADLINE]
    assert len(results[1:].to_frame()) == 3


def test_namesakes_are_told_apart_by_their_settings(result):
    both = Results(result(1, settings={"detector.bit_depth": bits}) for bits in "56")
    assert both.to_frame()["detector"].tolist() == ["ebd bit_depth=5", "ebd bit_depth=6"]


def test_a_comparison_is_by_attack_and_names_the_choices(results):
    frame, rates = results.compare("ebd", "sid"), [each.detection_rate for each in results]
    assert frame["difference"].tolist() == pytest.approx([rates[0] - rates[2], rates[1] - rates[3]])
    assert (frame["attack"].tolist(), frame["verdict"].tolist()) == (["fgsm", "pgd"], ["lower", "higher"])
    with pytest.raises(InputError, match="Choose from: ebd; sid"):
        results.compare("ebd", "sieve")


def test_each_roc_curve_is_its_jobs(results):
    fgsm, _ = results.plot_roc().axes
    (curve,) = (line for line in fgsm.lines if line.get_label() == "sid")
    assert metrics.auc(*curve.get_data()) == pytest.approx(results[2].auroc, abs=0.002)


def test_roc_curves_of_different_protocols_have_a_panel_each(result):
    as_float = result(3)
    as_float.conditions["pixels"] = "float"
    panels = Results([result(1), as_float]).plot_roc().axes
    assert [axes.get_title() for axes in panels] == ["pgd, 8-bit pixels", "pgd, float pixels"]


def test_names_and_doubts_stay_text_in_a_notebook(result):
    name = r"<b>$\no$</b>"
    shown = Results([result(1, detector=name, attack=name, doubts=["<i>Odd.</i>"])])
    assert "&lt;i&gt;Odd." in shown._repr_html_()
    assert not any(tag in shown._repr_html_() for tag in ("<b>", "<i>"))
    assert all(name in text and "Odd." in text for text in (repr(shown), repr(shown[0])))
    assert shown.plot_roc()._repr_png_().startswith(b"\x89PNG")


def test_the_terminal_the_dashboard_the_report_and_python_agree_on_the_worst_case(result, capsys):
    jobs = [{"detector": d, "attack": a, "seed": seed} for d, a in SHIFTS for seed in (0, 1)]
    made = [result(SHIFTS[job["detector"], job["attack"]], **job) for job in jobs]
    worst = np.mean([each.detection_rate for each in made[-2:]])
    leader = Results(made).leaderboard().iloc[0]
    assert (leader["detector"], leader["worst_attack"]) == ("sid", "pgd")
    assert leader["worst_detection_rate"] == pytest.approx(worst)
    cell = leaderboard(Results(made).boards()[0]).rows[0][1]
    assert cell.startswith(f"{worst:.1%} ± ")
    groups = group_seeds(jobs, made)
    print_summary(groups, ranked := rankings(groups))
    assert capsys.readouterr().out.count(cell) == 2
    assert cell in description(Run(None, "abc", "1"), groups, ranked, [])


def test_seeds_that_ran_different_code_are_not_pooled(result):
    made = [result(seed, seed=seed, code={"detector": code}) for seed, code in enumerate("abb")]
    (row,) = pool_records(each.record() for each in made)
    assert [record.seed for record in row.records] == [1, 2]


def test_a_doubt_reaches_the_terminal_the_result_file_and_the_leaderboard(result, tmp_path, capsys):
    made = result(0, images=40, doubts=["=One.", "Two."])
    print_result(made)
    assert capsys.readouterr().out.endswith(
        "tell whether detection is above chance.\nDoubt: =One.\nDoubt: Two.\n"
    )
    (board,) = Results([made]).boards()
    assert "Doubt: =One. Doubt: Two." in leaderboard(board).caption
    (tmp_path / "s.csv").write_bytes(result_csv(board.rows))
    assert read_results(tmp_path, "s")[0].doubts == made.doubts

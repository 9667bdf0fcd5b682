"""What the report pools, ranks and keeps apart."""

import base64
import csv
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from advsieve.reporting.report.crossings import fpr_grids, pixel_tables, transfers, upload_tables
from advsieve.reporting.report.curves import ablation_charts, budget_charts, heat_maps
from advsieve.reporting.report.gallery import wrapped
from advsieve.reporting.report.latex import latex
from advsieve.reporting.report.leaderboard import TABLES
from advsieve.reporting.report.page import report_files
from advsieve.reporting.report.sections import limit_charts, make_sections
from advsieve.reporting.report.table import Table
from advsieve.results.boards import make_boards
from advsieve.results.pooling import pool_records
from advsieve.tracking.attempts import Gap


def board_of(*jobs):
    (board,) = make_boards(pool_records(jobs))
    return board


def lines(table):
    return {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}


def test_seeds_are_pooled_and_a_repeat_counts_once(job):
    (row,) = pool_records([job(0.1), job(0.5, seed=1), job(0.9, seed=2), job(0.4), job(None, seed=3)])
    rate = row["detection_rate"]
    assert (rate.value, rate.spread) == pytest.approx((0.6, np.std([0.4, 0.5, 0.9], ddof=1)))
    (board,) = make_boards([row])
    assert TABLES["detection"](board).rows == [["ebd", "60.0% ± 26.5 (55.0-65.0) in 3 of 4 seeds"]]


@pytest.mark.parametrize(
    "change",
    [
        {"pixels": "float"},
        {"fpr": "0.05"},
        {"split_seed": "1"},
        {"report_on": "validation"},
        {"calibrate_on": "train"},
        {"samples__evaluation": "50"},
        {"model__weights": "other"},
        {"dataset__content": "other"},
    ],
)
def test_different_protocols_are_never_averaged(job, change):
    boards = make_boards(pool_records([job(0.2), job(0.8, seed=1, **change)]))
    assert [board.lines[0].mean for board in boards] == [0.2, 0.8]
    assert boards[0].title != boards[1].title


def test_detectors_rank_by_their_worst_case_and_an_incomplete_one_last(job):
    rates = {"spiky": (1, 1, 0.3), "even": (0.6, 0.5, 0.7), "partial": (0.99,), "blind": (0.03, None, 0.9)}
    jobs = [
        job(rate, detector=name, attack=attack)
        for name, found in rates.items()
        for attack, rate in zip(["fgsm", "pgd", "cw"], found, strict=False)
    ]
    board = board_of(*jobs)
    assert [row[:4] for row in TABLES["leaderboard"](board).rows] == [
        ["even", "50.0% (45.0-55.0)", "pgd", "60.0%"],
        ["spiky", "30.0% (25.0-35.0)", "cw", "76.7%"],
        ["blind", "* 3.0% (0.0-8.0)", "fgsm", "46.5% over 2 of 3"],
        ["partial", "99.0% (94.0-100.0)", "fgsm", "99.0% over 1 of 3"],
    ]
    by_attack = lines(TABLES["detection"](board))
    assert (by_attack["blind"]["pgd"], by_attack["partial"]["pgd"]) == ("not measurable", "not run")


def test_an_adaptive_attack_stands_beside_the_worst_case_and_not_in_it(job):
    aimed = {"attack": "adaptive", "attack_knew_detector": "true", "samples__evaluation": "50"}
    budgets = {"16/255": 0.9, "2/255": 0.3, "8/255": 0.7}
    fit = ("pgd", "resnet20")
    board = board_of(
        job(0.8, detector="sieve", fit=fit),
        job(0.6),
        *(
            job(0.01, detector="sieve", fit=fit, eps=eps, evasion=rate, **aimed)
            for eps, rate in budgets.items()
        ),
    )
    table = lines(TABLES["leaderboard"](board))
    assert table["sieve"]["detected, worst case"] == "80.0% (75.0-85.0)"
    assert table["sieve"]["adaptive evasion, highest"] == "90.0% (85.0-95.0)"
    assert table["ebd"]["adaptive evasion, highest"] == "not run"
    (chart,) = budget_charts(board)
    assert chart.figure().axes[0].lines[0].get_xydata() == pytest.approx(
        np.array([[2, 0.3], [8, 0.7], [16, 0.9]])
    )


def test_an_adaptive_attack_that_does_worse_than_a_plain_one_is_called_weak(job):
    board = board_of(
        job(0.5, evasion=0.5), job(0.9, attack="adaptive", attack_knew_detector="true", evasion=0.1)
    )
    assert lines(TABLES["leaderboard"](board))["ebd"]["adaptive evasion, highest"].endswith(
        "less than pgd achieves"
    )


def test_an_ablation_changes_one_setting_in_each_panel(job):
    usual = {"detector__window": "5", "detector__filter": "ideal", "detector__cutoff": "8"}
    changes = [("window", "5"), ("window", "15"), ("window", "9"), ("filter", "none"), ("cutoff", "4")]
    board = board_of(*(job(n / 10, **usual | {f"detector__{k}": v}) for n, (k, v) in enumerate(changes)))
    names = ["ebd", "ebd cutoff=4", "ebd filter=none", "ebd window=9", "ebd window=15"]
    assert [line.name for line in board.lines] == names
    (chart,) = ablation_charts(board)
    drawn = {axes.get_xlabel(): axes.lines[0].get_xydata().tolist() for axes in chart.figure().axes}
    assert drawn["window"] == [[5, 0], [9, 0.2], [15, 0.1]]
    assert drawn["cutoff"] == [[4, 0.4], [8, 0]]


def test_a_matched_budget_is_the_float_attack_at_the_8_bit_attacks_levels(job):
    jobs = [job(0.9, pixels="float", eps="0.03"), job(0.6, pixels="float", eps="7/255")]
    (table,) = pixel_tables(pool_records([*jobs, job(0.3, eps="0.03", effective_eps="7/255")]))
    shown = {name: text[:3] for name, text in lines(table)["ebd"].items() if name.startswith("detected")}
    assert list(shown.values()) == ["90.", "60.", "30."]


def test_a_sweep_over_bit_depth_and_fpr_is_one_grid(job):
    rates = {("5", "0.1"): 0.9, ("5", "0.025"): 0.7, ("6", "0.1"): 0.5, ("6", "0.025"): 0.3}
    rows = pool_records(job(rate, detector__bit_depth=depth, fpr=fpr) for (depth, fpr), rate in rates.items())
    ((table, grid),) = fpr_grids(rows)
    assert table.header == ["attack", "detector", "at 2.5%", "at 10%"]
    assert [[text.partition(" (")[0] for text in row] for row in table.rows[:3]] == [
        ["pgd", "ebd bit_depth=5", "70.0%", "90.0%"],
        ["pgd", "ebd bit_depth=6", "30.0%", "50.0%"],
        ["clean images", "ebd bit_depth=5", "2.0%", "2.0%"],
    ]
    assert heat_maps(grid).figure().axes[0].images[0].get_array().tolist() == [[0.7, 0.9], [0.3, 0.5]]
    assert not list(fpr_grids(rows[::2]))


def test_kinds_of_file_have_a_board_each_and_meet_in_one_table(job):
    rows = pool_records([job(0.9), job(0.4, upload="JPEG 75 at own size")])
    assert ["JPEG 75" in board.title for board in make_boards(rows)] == [False, True]
    (table,) = upload_tables(rows)
    assert [(line[1], line[4][:3]) for line in table.rows] == [
        ("PNG at input size", "90."),
        ("JPEG 75 at own size", "40."),
    ]
    assert not list(upload_tables(rows[:1]))


def test_heat_maps_have_what_was_fitted_on_down_and_what_was_met_across(job):
    models, attacks = ["a", "b"], ["fgsm", "pgd"]
    rates = np.random.default_rng(0).random((2, 2, 2, 2))
    rows = pool_records(
        job(rate, fit=(attacks[fit_attack], models[fit_model]), attack=attacks[attack], model=models[model])
        for (fit_model, fit_attack, model, attack), rate in np.ndenumerate(rates)
    )
    by_attack, by_model = (heat_maps(transfer).figure().axes for transfer in transfers(rows))
    assert by_attack[1].images[0].get_array().tolist() == rates[1, :, 1, :].tolist()
    assert by_model[0].images[0].get_array().tolist() == rates[:, 0, :, 0].tolist()
    assert make_boards(rows)[0].lines[0].rates == {"fgsm": rates[0, 0, 0, 0], "pgd": rates[0, 0, 0, 1]}
    assert not list(
        transfers(pool_records(job(0.5, attack=name, fit=(name, "resnet20")) for name in attacks))
    )


def test_a_large_report_keeps_each_studys_first_figures_and_counts_the_rest(job):
    rows = pool_records(job(0.5, study=study, split_seed=seed) for study in "ab" for seed in "012")
    sections = make_sections(rows, [], [])
    assert limit_charts(sections, 2 * sum(chart.cost for chart in sections[0].charts)) == 8
    assert [len(section.charts) for section in sections] == [2, 0, 0, 2, 0, 0]


def test_a_large_report_shares_its_figures_among_the_studies(job):
    sections = make_sections(pool_records(job(0.5, study=study) for study in "abcdef"), [], [])
    roc, gallery = sections[0].charts
    limit_charts(sections, 6 * roc.cost + gallery.cost)
    assert [len(section.charts) for section in sections] == [2, 1, 1, 1, 1, 1]


def test_budgets_that_lie_close_together_keep_their_labels_apart(job):
    for levels, places in (([1, 2, 8], [1, 2, 8]), ([1, 2, 255], [0, 1, 2])):
        jobs = [job(0.5, eps=f"{level}/255", effective_eps=f"{level}/255") for level in levels]
        axes = next(budget_charts(board_of(*jobs))).figure().axes[0]
        assert axes.get_xticks().tolist() == pytest.approx(places)
        assert [label.get_text() for label in axes.get_xticklabels()] == list(map(str, levels))


def test_an_ablation_orders_numbers_by_size_and_ignores_what_follows_from_a_setting(job):
    jobs = [job(0.5, detector__rate=rate) for rate in ("0.001", "0.0001")]
    jobs.append(job(0.5, detector__rate="1e-05", detector__crafts_attacks="true"))
    (axes,) = next(ablation_charts(board_of(*jobs))).figure().axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1e-05", "0.0001", "0.001"]


def test_an_attack_without_a_float_twin_is_not_set_beside_one(job):
    jobs = [job(0.9, eps="4/255", pixels="float"), job(0.1, eps="4/255"), job(0.1, eps="8/255")]
    (table,) = pixel_tables(pool_records(jobs))
    assert [row[1] for row in table.rows] == ["pgd 4/255"]


def test_gallery_labels_break_between_words():
    assert wrapped("high_pass_resnet", 15) == "high_pass_\nresnet"
    assert wrapped("ebd bit_depth=7", 12) == "ebd\nbit_depth=7"


NAME = r"=1+1 <b>x</b> $\no$ _a_ 5% & [c|d]"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text_and_the_page_needs_no_other_file(job):
    study = f"../{NAME}"
    rows = pool_records([job(0.5, study=study, detector=NAME, attack=NAME, model=NAME)])
    files = report_files(make_sections(rows, [Gap(study, NAME, "failed", NAME)], []), [NAME], "pdf")
    page = Page(files.pop("report.html").decode())
    assert "b" not in page.tags
    assert {NAME, study} <= set(page.texts)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    figure = base64.b64decode(next(link for link in page.links if link.startswith("data:")).partition(",")[2])
    assert NAME in ElementTree.fromstring(figure).itertext()
    assert all(re.fullmatch(r"(tables|figures)/[\w-]+/[\w-]+\.\w+", name) for name in files)
    assert {content[:4] for name, content in files.items() if name.startswith("figures")} == {b"%PDF"}


def test_names_stay_text_in_each_form_of_a_table():
    table = Table("t", "s", ["name", "rate"], [[NAME, "1% ± 2"]])
    assert list(csv.reader(io.StringIO(table.csv())))[1] == ["s", f"'{NAME}", "1% ± 2"]
    assert r"| =1+1 \<b\>x\</b\> \$\\no\$ \_a\_ 5% \& \[c\|d\] | 1% ± 2 |" in table.markdown()
    assert r"\$\textbackslash{}no\$ \_a\_ 5\% \& {[}c\textbar{}d] & $1{\scriptstyle\,\pm2}$ \\" in latex(
        table, "t"
    )

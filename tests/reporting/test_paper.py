"""Tables and figures as a paper prints them."""

import pytest

from advsieve.reporting.report.curves import roc_charts
from advsieve.reporting.report.gallery import gallery_charts
from advsieve.reporting.report.latex import cell, latex
from advsieve.reporting.report.leaderboard import TABLES
from advsieve.results.boards import make_boards
from advsieve.results.naming import display
from advsieve.results.pooling import pool_records


def board_of(job, rates):
    jobs = (job(rate, detector=name, attack=attack) for name in rates for attack, rate in rates[name].items())
    return make_boards(pool_records(jobs))[0]


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("* 14.0% ± 0.0 (4.3-29.5)", r"${}^{*}14.0_{4.3}^{29.5}$"),
        ("0.912 ± 0.004 (0.900-0.930)", r"$0.912_{0.900}^{0.930}{\scriptstyle\,\pm0.004}$"),
        ("-3.0% (-8.1 to 2.0)", "$-3.0_{-8.1}^{2.0}$"),
        ("2/255 (1/255-3/255)", "$2_{1}^{3}/255$"),
        ("rank 2: 90.0% (80.0-95.0) of 50", "rank 2: $90.0_{80.0}^{95.0}$ of 50"),
        ("46.5% over 2 of 3", "$46.5$ over 2 of 3"),
        ("3,072", "$3{,}072$"),
        ("fgsm 8/255", "FGSM 8/255"),
        ("12 µs", r"12 $\mu$s"),
    ],
)
def test_a_cell_is_compact(text, printed):
    assert cell(text, False) == printed


def test_only_shipped_names_are_printed_differently():
    assert display("lhe_resnet filter=jpeg, fitted on pgd.") == "LHE-ResNet filter=jpeg, fitted on PGD."
    assert display("my_pgd pgd.eps=1 resnet50.a1_in1k") == "my_pgd pgd.eps=1 resnet50.a1_in1k"


@pytest.mark.parametrize("more", [0, 6])
def test_the_best_of_each_attack_is_bold_unless_it_is_chance(job, more):
    """With many attacks, the table is turned on its side."""
    rest = {f"other{n}": 0.01 for n in range(more)}
    rates = {"ebd": {"fgsm": 0.9, "cw": 0.4, "pgd": 0.03}, "sid": {"fgsm": 0.8, "cw": 0.6, "pgd": 0.02}}
    table = TABLES["detection"](board_of(job, {name: own | rest for name, own in rates.items()}))
    assert table.header[0] == ("attack" if more else "detector")
    assert sorted(table.rows[row][column][:5] for row, column in table.best) == ["60.0%", "90.0%"]
    text = latex(table, "rates")
    assert all(
        part in text for part in (r"\mathbf{90.0}", r"\label{tab:rates}", "EBD", "CIFAR-10", "percent")
    )


def test_a_figure_has_a_papers_width_and_no_title(job):
    (one,) = roc_charts(board_of(job, {"ebd": {"pgd": 0.5}}))
    (several,) = roc_charts(board_of(job, {name: {"pgd": 0.5, "cw": 0.6} for name in ("ebd", "sid")}))
    figures = one.figure(), several.figure(), several.figure(3.25)
    assert [figure.get_figwidth() for figure in figures] == [3.25, 6.75, 3.25]
    assert not any(figure.texts for figure in figures)
    assert [text.get_text() for text in figures[1].legends[0].texts] == ["EBD", "SID", "chance"]


def test_a_users_text_is_printed_as_typed():
    assert cell("`--full` 5%_x", False) == r"\textasciigrave{}-{}-full\textasciigrave{} 5\%\_x"


def test_the_gallery_keeps_a_detectors_two_views_side_by_side(job):
    charts = gallery_charts(board_of(job, {name: {"pgd": 0.5} for name in ("ebd", "sid")}))
    headings = [[text.get_text() for text in each.figure().axes[0].get_xticklabels()] for each in charts]
    assert headings[1] == ["SID\non clean", "SID\non adversarial"]

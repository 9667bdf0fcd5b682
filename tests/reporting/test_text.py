"""A sweep's summary, in which users' text stays text."""

import csv
import html
import io

from PIL import Image

from advsieve.sweeps.description import description
from advsieve.sweeps.state import NO_RESULT, SweepState
from advsieve.sweeps.summary import Group, group_seeds, print_summary, rankings, summary_csv, summary_map
from advsieve.tracking.store import Run

RUN = Run(None, "abc", "1")
NAMES = ["=1+1", "[bold]x[/]", r"$\unknown$", "-0.5"]
GROUPS = [Group({"model.name": name, "@key": value}, [], [NO_RESULT]) for name in NAMES for value in "ab"]


def test_in_a_spreadsheet():
    header, *rows = csv.reader(io.StringIO(summary_csv(GROUPS).decode()))
    assert header[1] == "'@key"
    assert [row[0] for row in rows[::2]] == ["'=1+1", *NAMES[1:]]


def test_on_the_terminal(capsys):
    print_summary(GROUPS)
    output = capsys.readouterr().out
    assert all(name in output for name in NAMES)


def test_in_a_figure():
    assert Image.open(io.BytesIO(summary_map(GROUPS))).format == "PNG"


def test_a_summary_keeps_each_row_on_one_line_of_a_narrow_terminal(result, capsys, monkeypatch):
    monkeypatch.setattr("advsieve.reporting.terminal.line_width", lambda: 80)
    varied = {"detector": "lhe_resnet", "detector.window": "3", "pixels": "uint8"}
    print_summary([Group(varied, [result(20)], [])])
    (row,) = (line for line in capsys.readouterr().out.splitlines() if "lhe_resnet" in line)
    assert "100.0% (99.0-100.0)" in row


def test_a_summary_gives_the_method_that_ran_the_doubts_and_the_verdicts(result, capsys):
    ran = result(0, images=2000, settings={"attack.method": "queries"}, doubts=["The mean fits badly."])
    jobs = [{"detector": name, "attack.method": "orthogonal"} for name in ("ebd", "sid")]
    groups = group_seeds(jobs, [ran, result(0, detector="sid", images=40)])
    print_summary(groups)
    output = capsys.readouterr().out
    assert all(text in output for text in ("queries", "fits badly", "* marks", "? marks"))
    lines = csv.DictReader(io.StringIO(summary_csv(groups).decode()))
    assert [(line["attack.method"], line["chance"], line["doubts"]) for line in lines] == [
        ("queries", "at chance", "The mean fits badly."),
        ("orthogonal", "too few images to tell", ""),
    ]
    assert "**Doubt:** The mean fits badly." in description(RUN, groups, rankings(groups), [])


def test_on_the_dashboard():
    page = description(RUN, GROUPS, [], [])
    assert all(name in html.unescape(page) for name in NAMES)
    assert not any(markup in page for markup in ("[bold]", "$", "@key"))


def test_a_description_too_long_for_mlflow_keeps_its_figure_and_says_so(result):
    one = result(1)
    groups = [Group({"a": f"{a}" * 30, "b": str(b)}, [one], []) for a in range(60) for b in range(5)]
    page = description(RUN, groups, [], ["roc.png"])
    assert len(page) <= 8000
    assert all(text in page for text in ("too long", "roc.png"))


def test_jobs_names_start_with_what_tells_them_apart():
    job = {
        "detector": "sid",
        "attack": "pgd",
        "detector.layers": "3",
        "attack.eps": "1",
        "fit_attack.eps": "2",
    }
    name = SweepState("", [job | {"bit_depth": ""}], [], None, 1, None).run_name(0)
    assert name == "sid pgd layers=3 attack.eps=1 fit_attack.eps=2"

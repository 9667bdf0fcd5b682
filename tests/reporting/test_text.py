"""Users' text stays text."""

import csv
import io

from PIL import Image

from advsieve.reporting.summary import CONDITIONS, SHOWN, Group, print_summary, summary_csv, summary_map

NAMES = ["=1+1", "[bold]x[/]", r"$\unknown$", "-0.5"]
GROUPS = [Group({"model.name": name, "@key": value}, [], 1) for name in NAMES for value in "ab"]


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


def test_a_summary_keeps_each_row_on_one_line_of_a_narrow_terminal(capsys, monkeypatch):
    monkeypatch.setattr("advsieve.reporting.terminal.line_width", lambda: 80)
    rates = {name: {"value": 1.0, "low": 0.994, "high": 1.0} for name in SHOWN}
    result = {"rates": rates, "above_chance": False, "conditions": dict.fromkeys(CONDITIONS)}
    print_summary([Group({"detector": "lhe_resnet", "detector.window": "3", "pixels": "uint8"}, [result], 0)])
    (row,) = (line for line in capsys.readouterr().out.splitlines() if "lhe_resnet" in line)
    assert "* 100.0% (99.4-100.0)" in row

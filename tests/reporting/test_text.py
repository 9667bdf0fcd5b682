"""Users' text stays text."""

import csv
import io

from PIL import Image

from advsieve.reporting.summary import Group, print_summary, summary_csv, summary_map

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

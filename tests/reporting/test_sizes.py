"""Accuracy against the size of a minimum-norm attack's change."""

import re

import pytest

from advsieve.reporting.report.pages import generate
from advsieve.reporting.report.sections import make_sections
from advsieve.reporting.report.sizes import size_charts, size_tables
from advsieve.results.files import result_csv
from advsieve.results.pooling import pool_records


@pytest.fixture
def sized(job):
    def make(l2, accuracy=0.6, attack="deepfool", **settings):
        record = job(l2 and 0.3, attack=attack, **{"detector": "lhe_resnet"} | settings)
        record.content["figures"]["mean_l2"] = {"value": l2}
        if accuracy:
            bounds = {"value": accuracy, "low": accuracy - 0.02, "high": accuracy + 0.02, "total": 100}
            record.content["figures"]["balanced_accuracy"] = bounds if l2 else {"value": None}
        return record

    return make


@pytest.fixture
def study(sized):
    return pool_records(
        [
            sized(2.0, 0.95, attack__overshoot="7", pixels="float"),
            sized(0.2, 0.6, attack__overshoot="0.02", pixels="float"),
            sized(None, attack="torchattacks", attack__name="CW"),
            sized(0.1, 0.55, "torchattacks", attack__name="CW", pixels="float"),
            sized(0.15, 0.58, "torchattacks", attack__name="DeepFool", pixels="float"),
            sized(0.3, 0.7, attack__overshoot="0.02"),
            sized(1.5, 0.9, "pgd", eps="8/255"),
            sized(4.0, 0.9, "patch"),
        ]
    )


def test_float_stands_beside_8_bit_with_a_line_for_each_family(study):
    (chart,) = size_charts(study)
    figure = chart.figure()
    assert [axes.get_title() for axes in figure.axes] == ["float pixels", "8-bit pixels"]
    assert len({(axes.get_xscale(), axes.get_xlim()) for axes in figure.axes}) == 1
    floats = figure.axes[0]
    assert floats.get_xscale() == "log"
    assert [(line.get_xydata().tolist(), line.get_linestyle()) for line in floats.lines[1:]] == [
        ([[0.1, 0.55]], "None"),
        ([[0.15, 0.58]], "None"),
        ([[0.2, 0.6], [2.0, 0.95]], "-"),
    ]
    assert floats.collections[0].get_segments()[0][:, 1] == pytest.approx([0.53, 0.57])
    assert [text.get_text() for text in figure.legends[0].texts] == [
        "LHE-ResNet: DeepFool",
        "LHE-ResNet: torchattacks CW",
        "LHE-ResNet: torchattacks DeepFool",
        "chance",
    ]
    assert {"0.1", "0.5", "2"} <= set(re.findall(">([^<]+)</text>", chart.render(["svg"])["svg"].decode()))


def test_the_docs_table_is_sorted_by_size_and_keeps_an_attack_that_never_worked(study, tmp_path):
    (table,) = size_tables(study)
    assert [(*row[:2], row[3]) for row in table.rows] == [
        ("torchattacks name=CW", "float", "0.100"),
        ("torchattacks name=DeepFool", "float", "0.150"),
        ("deepfool overshoot=0.02", "float", "0.200"),
        ("deepfool overshoot=0.02", "8-bit", "0.300"),
        ("deepfool overshoot=7", "float", "2.000"),
        ("torchattacks name=CW", "8-bit", "not measurable"),
    ]
    (tmp_path / "s.csv").write_bytes(result_csv(study))
    assert generate("sizes s", tmp_path) == table.markdown()
    assert "70.0% (68.0-72.0)" in generate("sizes s pixels=uint8", tmp_path)


@pytest.mark.parametrize(
    ("sizes", "accuracy", "detectors", "shown"),
    [
        ([1, 2, 3, 4], 0.6, "aaaa", 1),
        ([1, 2, 3, 3], 0.6, "aaaa", 0),
        ([1, 2, 3, None], 0.6, "aaaa", 0),
        ([1, 2, 3, 4], None, "aaaa", 0),
        ([1, 2, 3, 4], 0.6, "aabb", 0),
    ],
)
def test_the_report_needs_four_sizes_for_one_trained_detector(sized, sizes, accuracy, detectors, shown):
    jobs = [sized(l2, accuracy, attack__steps=str(n), detector=detectors[n]) for n, l2 in enumerate(sizes)]
    rows = pool_records(jobs)
    assert len(list(size_charts(rows))) == shown
    if len(set(detectors)) == 1:  # A verdict on two detectors would need their scores.
        first = make_sections(rows, [], [])[0]
        assert sum("size" in each.title for each in [*first.tables, *first.charts]) == 2 * shown

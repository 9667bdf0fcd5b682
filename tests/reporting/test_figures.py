import numpy as np
import pytest

from advsieve.evaluation.measurement import ScoredPart
from advsieve.evaluation.outcomes import Outcomes
from advsieve.reporting import figures


def scored(count, scale, succeeds):
    clean, attacked = np.random.default_rng(0).normal([[0], [scale]], scale, (2, count))
    outcomes = dict.fromkeys(Outcomes.__dataclass_fields__) | {"success": np.full(count, succeeds)}
    return ScoredPart(Outcomes(**outcomes), clean, attacked)


@pytest.mark.parametrize("draw", [figures.roc_figure, figures.histogram_figure])
def test_nothing_of_an_earlier_job_stays_in_a_figure(draw):
    figures.frame.cache_clear()
    first = draw("one", scored(50, 1, True), 1.5)
    assert draw("another", scored(5000, 1e6, False), 0.0) != first
    assert draw("one", scored(50, 1, True), 1.5) == first


@pytest.mark.parametrize(
    ("draw", "labels"),
    [
        (figures.roc_figure, ("false-positive rate", "detection rate")),
        (figures.histogram_figure, ("score", "images")),
    ],
)
def test_a_legend_crosses_neither_the_curves_nor_the_title(draw, labels):
    draw("a long title " * 10, scored(50, 1, True), 1.5)
    figure, axes = figures.frame(*labels)
    legend = axes.get_legend().get_window_extent()
    assert axes.get_window_extent().y1 <= legend.y0 < legend.y1 <= figure.texts[0].get_window_extent().y0

"""What all figures of results have in common."""

import io
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator

from advsieve.evaluation.calibration import Scores

# Okabe and Ito's colours, which colour-blind readers can tell apart. Their yellow is too pale for a line.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
CLEAN, ADVERSARIAL, NEUTRAL = *PALETTE[:2], "#666666"
# A colour is never all that tells two lines apart.
MARKERS, DASHES = "os^DvPX*", ("-", "--", "-.", (0, (1, 1)))

Style = dict[str, Any]
CHANCE_LINE: Style = {"color": NEUTRAL, "linestyle": ":"}


def styles(names: Iterable[str]) -> dict[str, Style]:
    return {
        name: {
            "color": PALETTE[place % len(PALETTE)],
            "marker": MARKERS[place % len(MARKERS)],
            "linestyle": DASHES[place // len(PALETTE) % len(DASHES)],
        }
        for place, name in enumerate(dict.fromkeys(names))
    }


def rate_axis(axes: Axes) -> None:
    axes.set_yticks([0, 0.25, 0.5, 0.75, 1], ["0%", "25%", "50%", "75%", "100%"])
    axes.set_ylim(-0.02, 1.02)


def roc_axes(axes: Axes, clean_images: int) -> float:
    """Set up a logarithmic false-positive axis with the line of chance, and return where it starts."""
    lowest = float(min(0.01, 10 ** np.floor(-np.log10(clean_images))))
    decades = [rate for rate in (1e-5, 1e-4, 0.001, 0.01, 0.1, 1) if rate >= lowest]
    axes.set(xscale="log", xlim=(lowest, 1))
    axes.set_xticks(decades, [f"{rate * 100:g}%" for rate in decades])
    axes.xaxis.set_minor_locator(NullLocator())
    rate_axis(axes)
    chance = np.geomspace(lowest, 1)
    axes.plot(chance, chance, label="chance", **CHANCE_LINE)
    return lowest


def roc_panels(
    panels: Mapping[str, Sequence[tuple[str, tuple[Scores, Scores]]]], clean_images: int
) -> Figure:
    """Draw a panel for each title in `panels`, with its named curves, and one legend under them all."""
    columns, rows = min(3, len(panels)), -(-len(panels) // 3)
    legend, lines = styles(name for curves in panels.values() for name, _ in curves), {}
    width = max(5, 3.6 * columns)
    entries_a_line = max(1, int(11 * width) // (7 + max(map(len, legend))))
    height = 0.2 + 0.23 * math.ceil(len(legend) / entries_a_line) + 3 * rows
    figure = NotebookFigure((width, height), layout="constrained")
    for place, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place, xlabel="false-positive rate", ylabel="detection rate")
        axes.set_title(textwrap.fill(title, 36), size=11, y=1, parse_math=False)
        lowest = roc_axes(axes, clean_images)
        for name, (false_positives, detections) in curves:
            points = np.maximum(false_positives, lowest), detections
            (lines[name],) = axes.plot(*points, label=name, markevery=0.15, **legend[name])
    shown = figure.legend(
        lines.values(), lines, loc="outside lower center", ncols=entries_a_line, frameon=False
    )
    for text in shown.get_texts():
        text.set_parse_math(False)
    return figure


class NotebookFigure(Figure):
    """Shows in a notebook that has not imported pyplot, and leaves pyplot's own figures alone."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def draw_heat_map(rates: pd.DataFrame, axes: Axes) -> None:
    """The names of the index and of the columns of `rates` label the axes. NaN is unmeasured."""
    values = rates.to_numpy(float)
    axes.imshow(values, cmap="cividis", vmin=0, vmax=1, aspect="auto", interpolation="none")
    for axis, labels in ((axes.yaxis, rates.index), (axes.xaxis, rates.columns)):
        axis.set_major_locator(FixedLocator(range(len(labels))))
        axis.set_ticklabels(labels, parse_math=False)
        axis.set_label_text(labels.name, parse_math=False)
    if max(map(len, rates.columns)) > 8:
        axes.tick_params("x", labelrotation=30, labelrotation_mode="xtick")
    for (row, column), value in np.ndenumerate(values):
        text = "none" if np.isnan(value) else f"{value:.1%}"
        axes.text(column, row, text, ha="center", va="center", color="white" if value < 0.55 else "black")

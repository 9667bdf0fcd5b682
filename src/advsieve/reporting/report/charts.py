"""The frame of the report's figures: panels with one legend, at a paper's widths, as SVG or PDF."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from advsieve.reporting.report.table import one_line
from advsieve.results.drawing import Style
from advsieve.results.naming import display

Draw = Callable[[Axes], object]

LOOK: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.8,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "advsieve",
    "pdf.fonttype": 42,
}
LETTERS_AN_INCH = 15
ONE_COLUMN, TWO_COLUMNS = 3.25, 6.75
"""In inches. They fit the two-column pages of the IEEE, CVPR and ICML."""


@dataclass(frozen=True)
class Chart:
    """Nothing is drawn until `render`. `size` is the least that a panel needs, in inches.

    The title is not drawn: it is for the caption.
    """

    title: str
    scope: str
    panels: Sequence[tuple[str, Draw]]
    legend: Mapping[str, Style] = field(default_factory=dict)
    note: str = ""
    size: tuple[float, float] = (2.2, 1.9)

    @property
    def cost(self) -> int:
        """How long it takes to draw, in panels of the usual size."""
        return 1 + len(self.panels) * max(1, round(math.prod(self.size) / 12))

    def width(self, wanted: float | None = None) -> float:
        """Return the width in inches. By default it is one column, if the panels fit it side by side."""
        usual = ONE_COLUMN if len(self.panels) * self.size[0] <= ONE_COLUMN else TWO_COLUMNS
        return max(wanted or usual, self.size[0])

    def figure(self, wanted: float | None = None) -> Figure:
        width = self.width(wanted)
        rows = math.ceil(len(self.panels) / int(width // self.size[0]))
        columns, letters = math.ceil(len(self.panels) / rows), int(width * LETTERS_AN_INCH)
        labels = [textwrap.fill(one_line(display(name)), letters - 7) for name in self.legend]
        entries_a_line = max(1, letters // (max(map(len, labels), default=0) + 6))
        lines = math.ceil(len(labels) / entries_a_line) + sum(label.count("\n") for label in labels)
        height = max(self.size[1], min(2.3, 0.7 * width / columns))
        figure = Figure((width, rows * height + 0.17 * lines), layout="constrained")
        for place, (name, draw) in enumerate(self.panels, 1):
            axes = figure.add_subplot(rows, columns, place)
            # A given height spares Matplotlib from measuring all of the axes' labels at every step.
            axes.set_title(textwrap.fill(one_line(display(name)), letters // columns - 6), y=1)
            draw(axes)
        if labels:
            handles = [Line2D([], [], **style) for style in self.legend.values()]
            figure.legend(
                handles,
                labels,
                loc="outside lower center",
                ncols=entries_a_line,
                frameon=False,
                columnspacing=1,
            )
        return figure

    def render(self, formats: Iterable[str], width: float | None = None) -> dict[str, bytes]:
        files = {}
        with matplotlib.rc_context(LOOK), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # Of glyphs or room that a user's name lacks.
            figure = self.figure(width)
            for suffix in formats:
                file = io.BytesIO()
                figure.savefig(
                    file, format=suffix, metadata={"Date" if suffix == "svg" else "CreationDate": None}
                )
                files[suffix] = file.getvalue()
        return files

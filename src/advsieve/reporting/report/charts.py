"""The frame of the report's figures: panels under one title, with one legend, as SVG or PDF."""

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

Draw = Callable[[Axes], object]

LOOK: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "advsieve",
    "pdf.fonttype": 42,
}
LETTERS_AN_INCH = 13


@dataclass(frozen=True)
class Chart:
    """Nothing is drawn until `render`. `size` is one panel's, in inches."""

    title: str
    scope: str
    panels: Sequence[tuple[str, Draw]]
    legend: Mapping[str, Style] = field(default_factory=dict)
    note: str = ""
    size: tuple[float, float] = (3.3, 2.6)
    columns: int = 3

    @property
    def cost(self) -> int:
        """How long it takes to draw, in panels of the usual size."""
        return 1 + len(self.panels) * max(1, round(math.prod(self.size) / 16))

    def figure(self) -> Figure:
        columns = min(self.columns, len(self.panels))
        rows = math.ceil(len(self.panels) / columns)
        width = max(6.5, columns * self.size[0])
        letters = int(width * LETTERS_AN_INCH)
        title = [line for text in (self.title, self.scope) for line in textwrap.wrap(one_line(text), letters)]
        labels = [textwrap.fill(one_line(name), letters - 10) for name in self.legend]
        entries_a_line = max(1, int(1.1 * letters) // (max(map(len, labels), default=0) + 7))
        lines = len(title) + math.ceil(len(labels) / entries_a_line)
        figure = Figure((width, rows * self.size[1] + 0.2 * lines), layout="constrained")
        figure.suptitle("\n".join(title), size=10)
        for place, (name, draw) in enumerate(self.panels, 1):
            axes = figure.add_subplot(rows, columns, place)
            # A given height spares Matplotlib from measuring all of the axes' labels at every step.
            axes.set_title(textwrap.fill(one_line(name), letters // columns - 4), y=1)
            draw(axes)
        if labels:
            handles = [Line2D([], [], **style) for style in self.legend.values()]
            figure.legend(handles, labels, loc="outside lower center", ncols=entries_a_line, frameon=False)
        return figure

    def render(self, formats: Iterable[str]) -> dict[str, bytes]:
        files = {}
        with matplotlib.rc_context(LOOK), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # Of glyphs or room that a user's name lacks.
            figure = self.figure()
            for suffix in formats:
                file = io.BytesIO()
                figure.savefig(
                    file, format=suffix, metadata={"Date" if suffix == "svg" else "CreationDate": None}
                )
                files[suffix] = file.getvalue()
        return files

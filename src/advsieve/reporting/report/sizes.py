"""How a trained detector's accuracy grows with the size of a minimum-norm attack's change."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from advsieve.reporting.report.charts import Chart
from advsieve.reporting.report.crossings import spans
from advsieve.reporting.report.curves import draw_estimates
from advsieve.reporting.report.table import Table, cell
from advsieve.results.boards import DETECTION
from advsieve.results.drawing import CHANCE_LINE, Style, rate_axis, styles
from advsieve.results.naming import PIXELS, Names, natural
from advsieve.results.pooling import Row, group_by

L2, ACCURACY, LIBRARY_NAME = "mean_l2", "balanced_accuracy", "attack.name"
COLUMNS = {
    "attack_success_rate": "success",
    L2: "mean L2",
    ACCURACY: "balanced accuracy",
    DETECTION: "detection rate",
}
# By name, as the lack of an eps would also let in patches and attacks from files.
MINIMUM_NORM = re.compile(r"(?i)(?:.*\.)?(?:deepfool|sparsefool|cw|carliniwagner|fab|eadl1|eaden)(?:_.*)?")
FEWEST_SIZES = 4
MARGIN = 1.3
TITLE = "Accuracy against the size of the change"
NOTE = "L2 is the mean over the attacks that worked, on pixels in [0, 1]. Accuracy is at probability 0.5."


def is_sized(row: Row) -> bool:
    names = (row.settings.get(key, "") for key in ("attack", "attack.class", LIBRARY_NAME))
    return ACCURACY in row.metrics and any(map(MINIMUM_NORM.fullmatch, names))


def is_measured(row: Row) -> bool:
    return bool(row[L2].value) and row[ACCURACY].value is not None


def by_size(rows: Sequence[Row], fewest: int) -> Iterator[tuple[str, Names, dict[str, list[Row]]]]:
    """Yield each protocol's title, its names, and the rows of each detector that met `fewest` sizes.

    Rows come smallest first, and last those in which no attack worked.
    """
    for title, span in spans(list(filter(is_sized, rows)), ["pixels"]):
        names = Names(span)
        detectors = group_by(sorted(span, key=lambda row: row[L2].value or math.inf), names.detector)
        kept = {
            name: detectors[name]
            for name in sorted(detectors, key=natural)
            if len({row[L2].value for row in detectors[name] if is_measured(row)}) >= fewest
        }
        if kept:
            yield title, names, kept


def family(row: Row) -> str:
    """Return the attack's name without the settings that size it."""
    settings = row.settings
    source = "" if settings["source_model"] == settings["model"] else f"from {settings['source_model']}"
    return " ".join(filter(None, [settings["attack"], settings.get(LIBRARY_NAME), source]))


def size_tables(rows: Sequence[Row], fewest: int = 0) -> Iterator[Table]:
    for title, names, detectors in by_size(rows, fewest):
        for detector, same in detectors.items():
            lines = [
                [names.attack(row), PIXELS[row.settings["pixels"]].removesuffix(" pixels")]
                + [cell(row, name) for name in COLUMNS]
                for row in same
            ]
            header = ["attack", "pixels", *COLUMNS.values()]
            note = f"{NOTE} Detection is at the calibrated threshold."
            yield Table(TITLE, f"{title}, {detector}", header, lines, note, 2)


def draw_sizes(
    series: Mapping[str, Sequence[Row]], legend: Mapping[str, Style], sizes: Sequence[float], axes: Axes
) -> None:
    """`sizes` are those of all panels, which so have the same axis."""
    low, high = min(sizes) / MARGIN, max(sizes) * MARGIN
    axes.set(xscale="log", xlim=(low, high), xlabel="mean L2 of the change", ylabel="balanced accuracy")
    # Matplotlib's own labels are mathematics, which these figures do not parse.
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    rate_axis(axes)
    axes.axhline(0.5, **CHANCE_LINE)
    for label, rows in series.items():
        draw_estimates([(row[L2].value or 0, row[ACCURACY]) for row in rows], legend[label], axes)


def size_charts(rows: Sequence[Row]) -> Iterator[Chart]:
    """Yield a panel for float pixels beside one for 8-bit, with a line for each detector and attack."""
    for title, _, detectors in by_size(rows, FEWEST_SIZES):
        labels = {
            row: f"{detector}: {family(row)}"
            for detector, same in detectors.items()
            for row in filter(is_measured, same)
        }
        legend, sizes = styles(sorted(labels.values(), key=natural)), [row[L2].value or 0 for row in labels]
        by_pixels = group_by(labels, lambda row: row.settings["pixels"])
        panels = [
            (PIXELS[pixels], partial(draw_sizes, group_by(same, labels.__getitem__), legend, sizes))
            for pixels, same in sorted(by_pixels.items())
        ]
        for label, style in legend.items():
            if all(sum(labels[row] == label for row in same) < 2 for same in by_pixels.values()):
                style["linestyle"] = "none"
        note = f"{NOTE} Bars are its 95% intervals."
        yield Chart(TITLE, title, panels, legend | {"chance": CHANCE_LINE}, note, (3.2, 2.3))

"""Figures of rates: ROC curves, ablations, budgets and heat maps."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from advsieve.reporting.report.charts import Chart
from advsieve.reporting.report.crossings import BUDGET, Transfer
from advsieve.results.boards import DETECTION, EVASION, SIZE, Board
from advsieve.results.drawing import CHANCE_LINE, Style, draw_heat_map, rate_axis, roc_axes, styles
from advsieve.results.naming import Names, display, natural
from advsieve.results.pooling import Estimate, Row, group_by
from advsieve.results.record import ROC_RATES
from advsieve.results.settings import family_of, setting_number

Series = Mapping[str, Sequence[Row]]
BARS = "Bars are 95% intervals. Where values would crowd each other, they are spaced evenly."
FEWEST_BUDGETS = 3
CLOSEST_TICKS = 0.08


def draw_roc(curves: Mapping[str, Row], legend: Mapping[str, Style], axes: Axes) -> None:
    images = int(next(iter(curves.values())).settings[SIZE])
    roc_axes(axes, images)
    axes.set(xlabel="false-positive rate", ylabel="detection rate")
    resolved = 1 / images - 1e-12 <= ROC_RATES  # No lower rate can be told from none.
    for place, (name, row) in enumerate(curves.items()):
        mean = np.mean([record.content["roc"] for record in row.records if "roc" in record.content], 0)
        marked = (3 * place % 16, 16)
        axes.plot(
            ROC_RATES[resolved], mean[resolved], drawstyle="steps-post", markevery=marked, **legend[name]
        )


def roc_charts(board: Board) -> Iterator[Chart]:
    """A panel for each attack, unless there are only a few detectors to compare."""
    cells = [
        (attack, line.name, row)
        for attack in board.attacks
        for line in board.lines
        if (row := line.cells.get(attack)) and row[DETECTION].value is not None
    ]
    if len(board.lines) <= 3 and len(board.lines) < len(board.attacks):
        cells = [(detector, attack, row) for attack, detector, row in cells]
    legend = styles(name for _, name, _ in cells)
    panels = [
        (title, partial(draw_roc, {name: row for _, name, row in same}, legend))
        for title, same in group_by(cells, lambda cell: cell[0]).items()
    ]
    if panels:
        note = "Every threshold, on the reported images. Seeds are averaged at each false-positive rate."
        yield Chart("ROC curves", board.title, panels, legend | {"chance": CHANCE_LINE}, note)


def draw_estimates(points: Sequence[tuple[float, Estimate]], style: Style, axes: Axes) -> None:
    """Draw a line from left to right through `points`, each with its interval as a bar."""
    x, y, low, high = np.array(sorted((at, e.value, e.low, e.high) for at, e in points)).reshape(-1, 4).T
    axes.vlines(x, low, high, style["color"], linewidth=0.8)
    axes.plot(x, y, clip_on=False, **style)


def draw_rates(series: Series, key: str, name: str, legend: Mapping[str, Style], axes: Axes) -> None:
    """Draw the metric `name` against the setting `key`. Only values that are numbers are joined."""
    values = sorted({row.settings[key] for rows in series.values() for row in rows}, key=natural)
    numbers = [number for value in values if (number := setting_number(value)) is not None]
    if is_numeric := len(numbers) == len(values):  # By name, 1e-05 would follow 0.001.
        values, numbers = [value for _, value in sorted(zip(numbers, values, strict=True))], sorted(numbers)
    if key in BUDGET:
        numbers = [255 * number for number in numbers]
    # Values that would crowd each other's labels are spaced evenly.
    to_scale = is_numeric and min(np.diff(numbers), default=1) > CLOSEST_TICKS * np.ptp(numbers)
    places = dict(zip(values, numbers if to_scale else map(float, range(len(values))), strict=True))
    gap = min(np.diff(sorted(places.values())), default=1)
    for rank, (label, rows) in enumerate(series.items()):
        shift = 0.25 * gap * (rank - (len(series) - 1) / 2) / len(series)  # Bars would hide each other.
        points = [
            (places[row.settings[key]] + shift, row[name]) for row in rows if row[name].value is not None
        ]
        draw_estimates(points, legend[label] | ({} if is_numeric else {"linestyle": "none"}), axes)
    axes.set_xticks(list(places.values()), [f"{at:.3g}" for at in numbers] if key in BUDGET else values)
    if sum(map(len, values)) > 24 and not is_numeric:
        axes.tick_params("x", labelrotation=20, labelrotation_mode="xtick")
    axes.margins(x=0.08 if is_numeric else 0.2)
    axes.set(
        xlabel="eps, in grey levels" if key in BUDGET else key.partition(".")[2],
        ylabel=name.replace("_", " "),
    )
    rate_axis(axes)


def series_along(rows: Sequence[Row], keys: Sequence[str], fewest: int) -> Series:
    """Return the groups of rows that differ in `keys` alone, named by what tells the groups apart."""

    def rest(row: Row) -> object:
        # Where the fit attack is not the attack itself, it is part of the detector, whatever the budget.
        return row.identity(without=[SIZE, *keys]), row.is_fitted_elsewhere and row.identity("fit_attack")

    groups = group_by((row for row in rows if row.settings.get(keys[0], "null") != "null"), rest).values()
    curves = [same for same in groups if len({row.settings[keys[0]] for row in same}) >= fewest]
    firsts = [
        Row(same[0].study, {k: v for k, v in same[0].settings.items() if k != keys[0]}, {}) for same in curves
    ]
    names = Names(firsts)
    parts = [(names.detector(row), names.attack(row, with_eps=keys[0] not in BUDGET)) for row in firsts]
    # An ablation's usual detector, which alone takes all of the values, goes without saying.
    longest = max(map(len, curves), default=0)
    fullest = {detector for (detector, _), same in zip(parts, curves, strict=True) if len(same) == longest}
    usual = fullest.pop() if len(fullest) == 1 and keys[0] not in BUDGET else None
    labels = [attack if detector == usual else f"{detector}: {attack}" for detector, attack in parts]
    return dict(zip(labels, curves, strict=True))


def ablation_charts(board: Board) -> Iterator[Chart]:
    for detector, rows in group_by(board.plain, lambda row: row.settings["detector"]).items():
        keys = dict.fromkeys(key for row in rows for key in row.settings if family_of(key) == "detector")
        varied = [key for key in keys if len({row.settings.get(key) for row in rows}) > 1]
        found = {key: series for key in varied if (series := series_along(rows, [key], 2))}
        legend = styles(label for series in found.values() for label in series)
        panels = [("", partial(draw_rates, series, key, DETECTION, legend)) for key, series in found.items()]
        if panels:
            note = f"One setting changes in each panel. {BARS}"
            yield Chart(f"Ablation of {detector}", board.title, panels, legend, note)


def budget_charts(board: Board) -> Iterator[Chart]:
    keys = ["effective_eps", *BUDGET]
    for title, rows, names, fewest in (
        ("Evasion by attacks that knew the detector", board.adaptive, (EVASION, "attack_success_rate"), 2),
        (
            "Detection against the attack's budget",
            board.plain,
            (DETECTION, "attack_success_rate"),
            FEWEST_BUDGETS,
        ),
    ):
        if series := series_along(rows, keys, fewest):
            legend = styles(series)
            panels = [("", partial(draw_rates, series, keys[0], name, legend)) for name in names]
            yield Chart(title, board.title, panels, legend, BARS, size=(3.2, 2.3))


def heat_maps(transfer: Transfer) -> Chart:
    frames = dict(transfer.frames(lambda row: row and row[DETECTION].value))
    panels = [
        (facet, partial(draw_heat_map, rates.rename(index=display, columns=display)))
        for facet, rates in frames.items()
    ]
    rows, columns = (max(rates.shape[axis] for rates in frames.values()) for axis in (0, 1))
    letters = max(len(name) for rates in frames.values() for name in rates.index)
    size = 0.5 + 0.065 * letters + 0.5 * columns, 1.1 + 0.3 * rows
    note = "The tables beside this figure give the intervals."
    return Chart(transfer.title, transfer.scope, panels, {}, note, size)

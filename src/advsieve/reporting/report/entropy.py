"""The EBD paper's figures, for the jobs that ran with `record_entropy=true`."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from advsieve.evaluation.calibration import Scores
from advsieve.reporting.report.charts import Chart
from advsieve.results.boards import Board
from advsieve.results.drawing import ADVERSARIAL, CLEAN, NEUTRAL, Style, styles
from advsieve.results.naming import display
from advsieve.results.pooling import Row, group_by
from advsieve.results.record import BINS_A_LEVEL

Cells = Mapping[str, Row]
BEFORE = "before reduction"
MOST_ATTACKS = 8
BINS = 200


def draw_means(lines: Mapping[str, Cells], legend: Mapping[str, Style], axes: Axes) -> None:
    order = list(dict.fromkeys(["clean", *(attack for cells in lines.values() for attack in cells)]))
    for name, cells in lines.items():
        means = {"clean": (next(iter(cells.values())), "clean")} | {
            a: (row, "adversarial") for a, row in cells.items()
        }
        for label, state in ((BEFORE, "before"), (name, "after")):
            values = np.array([row[f"{kind}_entropy_{state}"].value for row, kind in means.values()], float)
            axes.plot(values, [order.index(each) for each in means], **legend[label])
    axes.set_yticks(range(len(order)), map(display, order))
    axes.set(xlabel="mean entropy, in bits", ylim=(len(order) - 0.5, -0.5))
    axes.grid(axis="y", color="#e5e5e5")


def draw_scores(cells: Cells, axes: Axes) -> None:
    """A histogram for each kind of image, one under the other."""
    scores: dict[str, Scores] = {}
    for attack, row in cells.items():
        found = row.records[0].scores()
        scores |= {"clean": found.clean, attack: found.adversarial}
    edges = np.histogram_bin_edges(np.concatenate(list(scores.values())), BINS)
    for place, values in enumerate(scores.values()):
        counts = np.histogram(values, edges)[0]
        heights = place - 0.85 * np.append(counts, 0) / max(1, counts.max())
        steps = np.append(np.diff(counts, prepend=-1) != 0, True)  # Flat stretches would swell the file.
        axes.fill_between(
            edges[steps],
            place,
            heights[steps],
            step="post",
            color=ADVERSARIAL if place else CLEAN,
            linewidth=0.4,
        )
    axes.axvline(
        row.records[0].content["figures"]["threshold"]["value"], color=NEUTRAL, linestyle="--", linewidth=0.8
    )
    axes.set_yticks(range(len(scores)), map(display, scores))
    axes.set(xlabel="score", ylim=(len(scores) - 0.7, -1))


def draw_values(before: Mapping[str, Any], after: Mapping[str, Any], axes: Axes) -> None:
    for values, colour in ((after, CLEAN), (before, ADVERSARIAL)):
        counts = np.array(values["counts"])
        used = np.flatnonzero(counts)
        axes.plot(used / BINS_A_LEVEL, counts[used], ".", color=colour, markersize=2, rasterized=True)
    decades = [10**power for power in range(len(str(max(before["counts"] + after["counts"]))) + 1)]
    axes.set(yscale="log", xlim=(-4, 259), xlabel="value, in grey levels", ylabel="count")
    axes.set_yticks(decades, [f"{decade:,}" for decade in decades])
    axes.yaxis.set_minor_locator(NullLocator())


def value_chart(board: Board, name: str, cells: Cells) -> Iterator[Chart]:
    shown = {a: row for a, row in cells.items() if "values" in row.records[0].content}
    # One budget stands for each attack.
    attacks = [same[-1] for same in group_by(shown, lambda attack: shown[attack].settings["attack"]).values()]
    images = [(attack, "adversarial", shown[attack]) for attack in attacks[:MOST_ATTACKS]]
    panels = []
    for title, kind, row in [("clean", "clean", row) for _, _, row in images[:1]] + images:
        before, after = (row.records[0].content["values"][f"{kind}_{state}"] for state in ("before", "after"))
        title += f": {before['distinct']:,} values, then {after['distinct']:,}"
        panels.append((title, partial(draw_values, before, after)))
    dot = {"marker": "o", "linestyle": "none"}
    legend = {BEFORE: dot | {"color": ADVERSARIAL}, "after": dot | {"color": CLEAN}}
    note = f"The first image on which each attack worked, in bins of 1/{BINS_A_LEVEL} of a grey level."
    if panels:
        yield Chart(f"Value histograms under {name}", board.title, panels, legend, note)


def entropy_charts(board: Board) -> Iterator[Chart]:
    lines = {
        line.name: {
            a: row
            for a in board.attacks
            if (row := line.cells.get(a)) and "clean_entropy_before" in row.metrics
        }
        for line in board.lines
    }
    if not (lines := {name: cells for name, cells in lines.items() if cells}):
        return
    # Value histograms are drawn for one detector: the first, at its highest setting, as EBD at 7 bits.
    chosen = next(iter(group_by(lines, lambda name: name.partition(" ")[0]).values()))[-1]
    legend = {name: style | {"linestyle": "none"} for name, style in styles(lines).items()}
    legend = {
        BEFORE: {"color": NEUTRAL, "marker": "|", "markersize": 12, "markeredgewidth": 2, "linestyle": "none"}
    } | legend
    height = 0.8 + 0.2 * (len(board.attacks) + 1)
    title, means = "Entropy before and after reduction", [("", partial(draw_means, lines, legend))]
    yield Chart(title, board.title, means, legend, "Means over the attacks that worked.", (3.2, height))
    panels = [(name, partial(draw_scores, cells)) for name, cells in lines.items()]
    note = "The first seed. Each histogram is scaled to its own peak. The dashed line is the threshold."
    yield Chart("Distribution of the entropy difference", board.title, panels, {}, note, (3.2, height))
    yield from value_chart(board, chosen, lines[chosen])

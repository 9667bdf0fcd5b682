"""One example of each attack: the image, the change, and what each detector sees of it."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from PIL import Image

from advsieve.reporting.report.charts import Chart
from advsieve.results.boards import Board
from advsieve.results.naming import display, natural
from advsieve.results.pooling import Row, group_by
from advsieve.results.record import GALLERY, Record
from advsieve.results.text import class_caption

MOST_EXAMPLES, MOST_VIEWS, MOST_WITH_CLEAN_VIEW = 10, 14, 3
LARGEST_TILE, TILES_ACROSS = 112, 6
OWN_TILES = ("clean", "adversarial", "change,\nmagnified")
CLEAN_VIEW, ADVERSARIAL_VIEW = 3, 4

View = tuple[str, int]
"""A detector's name, and the place of a tile in its strip."""


def tiles(record: Record) -> list[NDArray[np.uint8]]:
    with record.opened(GALLERY) as content:
        strip = np.asarray(Image.open(content).convert("RGB"))
    example = record.content["example"]
    zoom = example.get("zoom", 1)
    strip = strip[example.get("heading", 0) :: zoom, ::zoom]
    # Skipping pixels keeps the page small, and unlike smoothing it keeps the look of a perturbation.
    step = math.ceil(len(strip) / LARGEST_TILE)
    return [tile[::step, ::step] for tile in np.split(strip, example["tiles"], axis=1)]


def wrapped(name: str, letters: int) -> str:
    """Break lines at spaces, and a word that is too long after `=` or `_`."""
    words = [re.sub("([=_])", r"\1 ", word) if len(word) > letters else word for word in name.split()]
    return re.sub("([=_]) ", r"\1", textwrap.fill(" ".join(words), letters))


def heading(view: View) -> str:
    if view[1] < len(OWN_TILES):
        return OWN_TILES[view[1]]
    return f"{wrapped(display(view[0]), 15)}\non {'clean' if view[1] == CLEAN_VIEW else 'adversarial'}"


def draw_gallery(
    examples: Sequence[tuple[str, Mapping[str, Record]]], views: Sequence[View], axes: Axes
) -> None:
    """A view without a detector's name is one of `OWN_TILES`."""
    labels = []
    for row, (attack, records) in enumerate(examples):
        strips = {name: tiles(record) for name, record in records.items()}
        first = next(iter(records))
        for column, (detector, tile) in enumerate(views):
            name = detector or first
            if tile >= len(strips.get(name, ())):
                continue
            box = (column - 0.47, column + 0.47, 1.15 * row + 0.47, 1.15 * row - 0.47)
            axes.imshow(strips[name][tile], extent=box, interpolation="none")
            example = records[name].content["example"]
            classes = example.get("names", (example["label"], example["predicted"]))
            captions = [*map(class_caption, classes), f"x {example['gain']:.3g}"]
            captions += ["flagged" if flagged else "passed" for flagged in example["flagged"]]
            axes.text(
                column, 1.15 * row + 0.49, captions[tile], ha="center", va="top", size=7, parse_math=False
            )
        labels.append(wrapped(display(attack), 14))
    header = list(map(heading, views))
    axes.set_xticks(range(len(header)), header, size=8)
    axes.set_yticks([1.15 * row for row in range(len(labels))], labels, size=8)
    axes.set(xlim=(-0.5, len(header) - 0.5), ylim=(1.15 * len(labels) - 0.5, -0.5), frame_on=False)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)


def gallery_charts(board: Board) -> Iterator[Chart]:
    def attack_name(row: Row) -> str:
        if row.is_adaptive or row.is_set("detector.changes_target"):
            return f"{board.names.attack(row)} against {board.names.of(row, 'detector')}"
        return board.names.attack(row)

    def is_shown(row: Row) -> bool:
        return "example" in row.records[0].content and not (
            row.is_fitted_elsewhere and has_own_fit and not row.is_adaptive
        )

    has_own_fit = any(not row.is_fitted_elsewhere for row in board.rows)
    rows = sorted(filter(is_shown, board.rows), key=lambda row: row.is_set("detector.changes_target"))
    same_images = group_by(rows, lambda row: row.records[0].content["example"]["images"]).values()
    examples = [
        (attack_name(same[0]), {board.names.of(row, "detector"): row.records[0] for row in same})
        for same in list(same_images)[:MOST_EXAMPLES]
    ]
    seeing = {
        name
        for _, records in examples
        for name, record in records.items()
        if record.content["example"]["tiles"] > CLEAN_VIEW
    }
    shown = [CLEAN_VIEW, ADVERSARIAL_VIEW] if len(seeing) <= MOST_WITH_CLEAN_VIEW else [ADVERSARIAL_VIEW]
    views = [("", tile) for tile in range(len(OWN_TILES))]
    views += [(name, tile) for name in sorted(seeing, key=natural)[:MOST_VIEWS] for tile in shown]
    note = "The first image on which each attack worked. A detector's view is stretched to the full range."
    if len(same_images) > MOST_EXAMPLES or len(seeing) > MOST_VIEWS:
        note += " Not all attacks or detectors fit: narrow the report to see the others."
    # A detector's two views stay side by side.
    first = TILES_ACROSS - (TILES_ACROSS - len(OWN_TILES)) % len(shown)
    for start, end in pairwise([0, *range(first, len(views), TILES_ACROSS), len(views)] if examples else []):
        part = views[start:end]
        lines = max(heading(view).count("\n") for view in part)
        size = 1.05 + 0.95 * len(part), 0.4 + 0.13 * lines + 1.1 * len(examples)
        title = "Gallery, continued" if start else "Gallery"
        yield Chart(title, board.title, [("", partial(draw_gallery, examples, part))], {}, note, size)

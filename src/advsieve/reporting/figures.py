"""A job's figures, as PNG. Layouts are fixed, because fitting one takes longer than drawing it."""

import io
import textwrap
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.patches import StepPatch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from advsieve.data.images import to_pillow
from advsieve.evaluation.curves import roc
from advsieve.evaluation.measurement import ScoredPart
from advsieve.pixels import as_float, as_uint8
from advsieve.results import Result
from advsieve.results.drawing import ADVERSARIAL, CLEAN, NEUTRAL, draw_heat_map, roc_axes
from advsieve.results.text import class_caption, describe
from advsieve.rows import Rows

SHOWN_IMAGES = 5


def encode(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


def png(figure: Figure) -> bytes:
    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    return encode(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))


@cache
def caption_font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(findfont("DejaVu Sans")), size)


@cache
def frame(across: str, upward: str) -> tuple[Figure, Axes]:
    """Kept for all of a sweep's jobs: building axes and their ticks takes as long as drawing them."""
    figure = Figure((6.4, 4.2), dpi=110)
    axes = figure.add_axes((0.11, 0.12, 0.85, 0.72))
    axes.xaxis.set_label_coords(0.5, -0.105)
    axes.yaxis.set_label_coords(-0.088, 0.5)
    axes.set_title("", y=1)
    axes.set(xlabel=across, ylabel=upward)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def chart(title: str, across: str, upward: str) -> tuple[Figure, Axes]:
    figure, axes = frame(across, upward)
    for drawn in [*axes.lines, *axes.patches, *axes.texts, *figure.texts]:
        drawn.remove()
    figure.text(0.5, 0.955, textwrap.fill(title, 90), ha="center", va="center", size=9, parse_math=False)
    return figure, axes


def legend_above(axes: Axes) -> None:
    """No place within the axes is safe from a curve."""
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, borderaxespad=0.1)


def roc_figure(title: str, part: ScoredPart, threshold: float) -> bytes:
    figure, axes = chart(title, "false-positive rate", "detection rate")
    lowest = roc_axes(axes, len(part.clean))
    if len(part.adversarial):
        false_positives, detections = roc(part.clean, part.adversarial)
        axes.plot(np.maximum(false_positives, lowest), detections, color=ADVERSARIAL, label="every threshold")
        point = max((part.clean > threshold).mean(), lowest), (part.adversarial > threshold).mean()
        axes.plot(*point, "o", color=CLEAN, label="calibrated threshold", clip_on=False)
    else:
        axes.text(0.5, 0.7, "No attack succeeded.", ha="center", transform=axes.transAxes)
    legend_above(axes)
    return png(figure)


def histogram_figure(title: str, part: ScoredPart, threshold: float) -> bytes:
    figure, axes = chart(title, "score", "images")
    edges = np.histogram_bin_edges(np.concatenate([part.clean, part.adversarial, [threshold]]), 60)
    highest = 0
    for scores, name, colour in (
        (part.clean, "clean", CLEAN),
        (part.adversarial, "adversarial", ADVERSARIAL),
    ):
        counts = np.histogram(scores, edges)[0]
        highest = max(highest, counts.max())
        # Not `stairs`, which walks every segment to find limits that are known already.
        label = f"{name} ({len(scores)})"
        axes.add_artist(StepPatch(counts, edges, alpha=0.6, facecolor=colour, linewidth=0, label=label))
    axes.axvline(threshold, color=NEUTRAL, linestyle="--", label="threshold")
    axes.locator_params(nbins=5)
    margin = (edges[-1] - edges[0]) / 30
    axes.set(xlim=(edges[0] - margin, edges[-1] + margin), ylim=(0, 1.05 * highest))
    legend_above(axes)
    return png(figure)


def examples_figure(title: str, clean: Tensor, adversarial: Tensor, captions: Sequence[str]) -> bytes:
    """One column an image: clean, adversarial, and their difference stretched to the full range."""
    change = as_float(adversarial) - as_float(clean)
    stretched = 0.5 + change / (2 * change.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12))
    side = max(128, clean.shape[-1])
    # The page shrinks a large sheet to fit, so its text grows with it.
    size = side // 9
    step, left, top = side + size // 2, 7 * size, 3 * size
    sheet = Image.new("RGB", (left + step * max(5, len(clean)), top + 3 * step + 4 * size + 4), "white")
    write = partial(
        ImageDraw.Draw(sheet).text, fill="black", font=caption_font(size), align="center", anchor="mm"
    )
    write((sheet.width / 2, top / 2), textwrap.fill(title, 95))
    for row, (name, images) in enumerate(
        {"clean": clean, "adversarial": adversarial, "change,\nstretched": stretched}.items()
    ):
        write((left / 2, top + row * step + side / 2), name)
        for column, image in enumerate(as_uint8(images)):
            tile = to_pillow(image).resize((side, side), Image.Resampling.NEAREST)
            sheet.paste(tile, (left + column * step, top + row * step))
    for column, caption in enumerate(captions):
        write((left + column * step + side / 2, top + 3 * step + 1.8 * size), caption)
    return encode(sheet)


def job_figures(
    result: Result, part: ScoredPart, clean: Rows, attacked: Rows, names: Sequence[str]
) -> dict[str, bytes]:
    title, threshold = describe(result.conditions), result.threshold
    figures = {
        "roc.png": roc_figure(title, part, threshold),
        "histogram.png": histogram_figure(title, part, threshold),
    }
    # The first that worked, so that they are not picked for their scores.
    rows = np.flatnonzero(part.outcomes.success)[:SHOWN_IMAGES]
    if len(rows):
        captions = [
            f"{class_caption(names[part.outcomes.label[row]])}\n"
            f"to {class_caption(names[part.outcomes.predicted[row]])}\n"
            + ("flagged" if part.attacked[row] > threshold else "missed")
            for row in rows
        ]
        positions = torch.from_numpy(rows)
        figures["examples.png"] = examples_figure(title, clean[positions], attacked[positions], captions)
    return figures


def heat_map(title: str, rates: pd.DataFrame) -> bytes:
    figure = Figure((4 + 0.7 * len(rates.columns), 1.8 + 0.4 * len(rates)), dpi=110, layout="constrained")
    figure.suptitle(title, size=9, parse_math=False)
    draw_heat_map(rates, figure.add_subplot())
    return png(figure)

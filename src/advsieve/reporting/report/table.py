"""A table of text, how figures are written in it, and its forms as CSV, Markdown and LaTeX."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

from advsieve.evaluation.rates import Rate
from advsieve.reporting.report.rows import Row
from advsieve.reporting.tables import as_text
from advsieve.reporting.terminal import UNMEASURABLE, figure

NOT_RUN = "not run"
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "µ": r"$\mu$"}
LATEX |= {each: f"\\{each}" for each in "&%$#_{}"}
LATEX |= {each: f"{{{each}}}" for each in "[*"}  # After `\\` these would be read as its options.
# An underscore within a word is plain text already.
MARKUP = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Table:
    """The first `labels` columns name the rows. `scope` says which protocol the figures hold under."""

    title: str
    scope: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    labels: int = 1

    def transposed(self, corner: str) -> "Table":
        header, *rows = zip([corner, *self.header[1:]], *self.rows, strict=True)
        return Table(self.title, self.scope, header, rows, self.note)

    @property
    def caption(self) -> str:
        return f"{self.title}: {self.scope}. {self.note}".strip()

    def csv(self) -> str:
        file = io.StringIO()
        lines = [["conditions", *self.header], *([self.scope, *row] for row in self.rows)]
        csv.writer(file, lineterminator="\n").writerows(map(as_text, line) for line in lines)
        return file.getvalue()

    def markdown(self) -> str:
        rules = ["---"] * self.labels + ["---:"] * (len(self.header) - self.labels)
        header, *rows = ([markdown_text(cell) for cell in line] for line in (self.header, *self.rows))
        return f"{markdown_text(self.caption)}\n\n{markdown_lines([header, rules, *rows])}"

    def latex(self) -> str:
        header, *rows = (" & ".join(map(latex_text, line)) + r" \\" for line in (self.header, *self.rows))
        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        lines = [r"% Needs \usepackage{adjustbox,booktabs}", r"\begin{table}", r"\centering"]
        lines += [rf"\caption{{{latex_text(self.caption)}}}", r"\begin{adjustbox}{max width=\linewidth}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([*lines, r"\end{tabular}", r"\end{adjustbox}", r"\end{table}", ""])


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text)


def markdown_text(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", one_line(text))


def markdown_lines(lines: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def latex_text(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in one_line(text))


def duration(seconds: float) -> str:
    unit, size = next(((u, s) for u, s in (("s", 1), ("ms", 1e-3)) if abs(seconds) >= s), ("µs", 1e-6))
    return f"{seconds / size:.{0 if abs(seconds) >= 10 * size else 1}f} {unit}"


def number(name: str, value: float) -> str:
    """Return `value` in the unit of the figure `name`."""
    if "seconds" in name:
        return duration(value)
    if re.search("rate|accuracy|auroc", name):
        return figure(name, value)
    if name.endswith("_l0"):
        return f"{value:,.0f}"
    return f"{value:.4f}" if "entropy" in name or name == "threshold" else f"{value:.3f}"


def written(name: str, estimate: Rate) -> str:
    """Return a figure with the spread of its seeds, if there are several, and its interval."""
    if estimate.value is None:
        return UNMEASURABLE
    text = number(name, estimate.value)
    if (spread := getattr(estimate, "spread", None)) is not None:
        text += f" ± {number(name, spread).rstrip('%')}"
    if estimate.low is not None and estimate.high is not None:
        bounds = (number(name, bound).rstrip("%") for bound in (estimate.low, estimate.high))
        text += f" ({(' to ' if estimate.low < 0 else '-').join(bounds)})"
    return text


def cell(row: Row | None, name: str) -> str:
    if row is None:
        return NOT_RUN
    if name not in row.figures:
        return ""
    estimate = row[name]
    return written(name, estimate) + f" in {estimate.seeds} of {row.seeds} seeds" * (
        0 < estimate.seeds < row.seeds
    )

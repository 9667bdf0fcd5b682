"""A table of text, how metrics are written in it, and its forms as CSV, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from advsieve.results.pooling import Row
from advsieve.results.spreadsheet import csv_bytes
from advsieve.results.text import MARKS, NOT_RUN, explain_marks, written

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "µ": r"$\mu$"}
LATEX |= {each: f"\\{each}" for each in "&%$#_{}"}
LATEX |= {each: f"{{{each}}}" for each in "[*"}  # After `\\` these would be read as its options.
# An underscore within a word is plain text already.
MARKUP = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Table:
    """The first `labels` columns name the rows. `scope` says which protocol the metrics hold under."""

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
        return " ".join(filter(None, [f"{self.title}: {self.scope}.", self.note, *explain_marks(self.rows)]))

    def csv(self) -> str:
        return csv_bytes([[self.scope, *row] for row in self.rows], ["conditions", *self.header]).decode()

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


def cell(row: Row | None, name: str) -> str:
    """Return the metric `name` with its interval. A detection rate is marked unless it is above chance."""
    if row is None:
        return NOT_RUN
    if name not in row.metrics:
        return ""
    text, seeds = written(name, row[name]), row[name].seeds
    if name == "detection_rate":
        text = MARKS.get(row.chance, "") + text
    return f"{text} in {seeds} of {row.seeds} seeds" if 0 < seeds < row.seeds else text

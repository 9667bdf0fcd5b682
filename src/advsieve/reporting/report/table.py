"""A table of text, how metrics are written in it, and its forms as CSV and Markdown."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from advsieve.results.pooling import Row
from advsieve.results.spreadsheet import csv_bytes
from advsieve.results.text import MARKS, NOT_RUN, explain_marks, written

ESTIMATE = re.compile(
    r"(?:(?P<mark>[*?]) )?(?<![\w./=])(?P<value>-?\d[\d,]*(?:\.\d+)?)(?P<unit>%|/255)?"
    r"(?: ± (?P<spread>[\d./]+))?(?: \((?P<low>-?[\d./]+)(?:-| to )(?P<high>-?[\d./]+)\))?(?![^\s,])(?!: )"
)
"""A metric as `cell` writes it."""
BOLD = "The best is in bold."
# An underscore within a word is plain text already.
MARKUP = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Table:
    """The first `labels` columns name the rows. `scope` says which protocol the metrics hold under.

    `verdict` stands above the table, and `best` holds the row and column of each cell to set in bold.
    """

    title: str
    scope: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    labels: int = 1
    verdict: str = ""
    best: frozenset[tuple[int, int]] = frozenset()

    def transposed(self, corner: str) -> "Table":
        header, *rows = zip([corner, *self.header[1:]], *self.rows, strict=True)
        best = frozenset((column - 1, row + 1) for row, column in self.best)
        return replace(self, header=header, rows=rows, best=best)

    def with_best(self, columns: Iterable[int], rows: Sequence[int] | None = None) -> "Table":
        """Mark the highest in each of `columns`, among `rows` or all, unless it may be chance."""
        best = set()
        for column in columns:
            cells = {row: ESTIMATE.match(self.rows[row][column]) for row in rows or range(len(self.rows))}
            values = {row: float(found["value"]) for row, found in cells.items() if found}
            top = [row for row, value in values.items() if value == max(values.values())]
            if len(values) > 1:
                best |= {(row, column) for row in top if self.rows[row][column][:2] not in MARKS.values()}
        return replace(self, best=frozenset(best))

    @property
    def remarks(self) -> list[str]:
        return [each for each in (self.note, *explain_marks(self.rows)) if each]

    @property
    def caption(self) -> str:
        return " ".join([f"{self.title}: {self.scope}.", *self.remarks])

    def csv(self) -> str:
        return csv_bytes([[self.scope, *row] for row in self.rows], ["conditions", *self.header]).decode()

    def markdown(self) -> str:
        rules = ["---"] * self.labels + ["---:"] * (len(self.header) - self.labels)
        header, *rows = ([markdown_text(cell) for cell in line] for line in (self.header, *self.rows))
        above = markdown_text(f"{self.verdict} {self.caption}".lstrip())
        return f"{above}\n\n{markdown_lines([header, rules, *rows])}"


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text)


def markdown_text(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", one_line(text))


def markdown_lines(lines: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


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

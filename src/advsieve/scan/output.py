"""A line for each file, as a table, JSON or CSV. Each is written at once, so no form holds the files."""

import csv
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from advsieve.results.spreadsheet import as_text
from advsieve.scan.files import Unreadable
from advsieve.scan.verdicts import Finding

# Control codes, line breaks, the marks that reorder text, and bytes that were not UTF-8.
NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
CSV_COLUMNS = (
    *("path", "score", "flagged", "verdict", "marks", "error"),
    *("kind", "threshold", "reading", "reason", "signal", "picture"),
)


def printable(text: str) -> str:
    """Spell out whatever would let a file's name steer the terminal, or pass for another line."""
    return NOT_TEXT.sub(lambda match: ascii(match[0])[1:-1], text)


def record(finding: Finding) -> dict[str, Any]:
    """Return all that is said of a file, as plain data and without what does not apply."""
    if isinstance(finding, Unreadable):
        return {"path": finding.path, "verdict": "unreadable", "error": finding.reason}
    reading = finding.decisive
    always = {"path": finding.path, "score": reading.score, "flagged": finding.flagged}
    always |= {"verdict": finding.verdict, "kind": str(reading.kind), "threshold": reading.threshold}
    sometimes = {
        "inconclusive": finding.verdict == "inconclusive",
        "reason": finding.reason,
        "marks": list(finding.marks),
        "reading": reading.name,
        "signal": finding.signal,
        "picture": finding.picture and str(finding.picture),
    }
    return always | {name: value for name, value in sometimes.items() if value}


def table_row(verdict: str, score: str, kind: str, marks: str, file: str) -> str:
    return f"{verdict:12}  {score:>11}  {kind:28}  {marks:13}  {file}"


def table_line(finding: Finding) -> str:
    if isinstance(finding, Unreadable):
        return table_row("unreadable", "", "", "", printable(f"{finding.path}: {finding.reason}"))
    reading, verdict = finding.decisive, "FLAGGED" if finding.flagged else finding.verdict
    cells = f"{reading.score:.5g}", str(reading.kind), ",".join(finding.marks), printable(finding.path)
    line = table_row(verdict, *cells)
    if finding.signal:
        line += "\n" + printable(f"  {finding.signal}; see {finding.picture}")
    return line


def json_line(finding: Finding) -> str:
    return json.dumps(record(finding))


def csv_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return " ".join(value)
    return as_text(printable(value)) if isinstance(value, str) else value


def csv_line(finding: Finding) -> str:
    line, cells = io.StringIO(), record(finding)
    csv.writer(line, lineterminator="").writerow(csv_cell(cells.get(name)) for name in CSV_COLUMNS)
    return line.getvalue()


@dataclass(frozen=True)
class Form:
    """A way to print findings: a `header`, and a function that gives each one's `line`."""

    header: str | None
    line: Callable[[Finding], str]


FORMS = {
    "table": Form(table_row("verdict", "score", "kind", "marks", "file"), table_line),
    "json": Form(None, json_line),
    "csv": Form(",".join(CSV_COLUMNS), csv_line),
}

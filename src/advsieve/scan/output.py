"""A line for each file, as a table, JSON or CSV. Each is written at once, so no form holds the files."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from advsieve.results.spreadsheet import as_text
from advsieve.scan.files import Unreadable
from advsieve.scan.scoring import Finding

# Control codes, line breaks, the marks that reorder text, and bytes that were not UTF-8.
NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever would let a file's name steer the terminal, or pass for another line."""
    return NOT_TEXT.sub(lambda match: ascii(match[0])[1:-1], text)


def verdict(finding: Finding, can_clear: bool) -> str:
    if isinstance(finding, Unreadable):
        return "unreadable"
    return "flagged" if finding.flagged else "not flagged" if can_clear else "inconclusive"


def table_row(outcome: str, score: str, marks: str, file: str) -> str:
    return f"{outcome:12}  {score:>11}  {marks:13}  {file}"


def table_line(finding: Finding, can_clear: bool) -> str:
    outcome = verdict(finding, can_clear)
    if isinstance(finding, Unreadable):
        return table_row(outcome, "", "", printable(f"{finding.path}: {finding.reason}"))
    shown = outcome.upper() if finding.flagged else outcome
    return table_row(shown, f"{finding.score:.5g}", ",".join(finding.marks), printable(finding.path))


def json_line(finding: Finding, can_clear: bool) -> str:
    if isinstance(finding, Unreadable):
        return json.dumps({"path": finding.path, "error": finding.reason})
    line: dict[str, Any] = {"path": finding.path, "score": finding.score, "flagged": finding.flagged}
    if not (can_clear or finding.flagged):
        line["inconclusive"] = True
    if finding.marks:
        line["marks"] = finding.marks
    return json.dumps(line)


def csv_row(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(cells)
    return line.getvalue()


def csv_line(finding: Finding, can_clear: bool) -> str:
    path, outcome = as_text(printable(finding.path)), verdict(finding, can_clear)
    if isinstance(finding, Unreadable):
        return csv_row([path, "", "", outcome, "", as_text(printable(finding.reason))])
    return csv_row([path, finding.score, str(finding.flagged).lower(), outcome, " ".join(finding.marks), ""])


@dataclass(frozen=True)
class Form:
    header: str | None
    line: Callable[[Finding, bool], str]


FORMS = {
    "table": Form(table_row("verdict", "score", "marks", "file"), table_line),
    "json": Form(None, json_line),
    "csv": Form("path,score,flagged,verdict,marks,error", csv_line),
}

"""A study's rows as one small CSV file, which can be committed and read back without the MLflow store."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from advsieve.errors import InputError, first_line
from advsieve.reporting.report.rows import PROTOCOL, Estimate, Row, family_of
from advsieve.reporting.tables import as_text, csv_bytes

SEEDS = "seeds"
PARTS = ("value", "low", "high", "total", "spread", "seeds")
LEFT_OUT = (
    "median_",
    "attack_seconds",
    "detection_rate_at_fpr_0",
    "detection_rate_at_fpr_10",
    "detection_rate_at_fpr_2",
)
UNMEASURED = "none"


def says_something(key: str, rows: Sequence[Row]) -> bool:
    """The inner settings of a choice are kept where they are usually asked for, or tell its rows apart."""
    family, _, inner = key.partition(".")
    is_usual = family in ("attack", "detector", "samples") and "." not in inner and inner != "class"
    if not inner or is_usual or (inner in ("eps", "weights") and family in (*PROTOCOL, "fit_attack")):
        return True
    choices = {row.settings.get(family_of(key)) for row in rows}
    return len({(row.settings.get(family), row.settings.get(key)) for row in rows}) > len(choices)


def part_text(row: Row, name: str, part: str) -> str:
    estimate = row[name]
    value = getattr(estimate, part)
    if estimate.value is None:
        return UNMEASURED * (part == "value" and name in row.figures)
    if value is None or (part, value) in (("total", 0), ("seeds", row.seeds)):
        return ""
    return str(value) if isinstance(value, int) else f"{value:.6g}"


def result_csv(rows: Sequence[Row]) -> bytes:
    """A figure's columns are `NAME:value`, `NAME:low` and so on. Every other column is a setting."""
    keys = sorted({key for row in rows for key in row.settings}, key=lambda key: ("." in key, key))
    columns: dict[str, list[Any]] = {
        key: [row.settings.get(key, "") for row in rows] for key in keys if says_something(key, rows)
    }
    columns[SEEDS] = [row.seeds for row in rows]
    for name in dict.fromkeys(name for row in rows for name in row.figures if not name.startswith(LEFT_OUT)):
        for part in PARTS:
            if any(texts := [part_text(row, name, part) for row in rows]):
                columns[f"{name}:{part}"] = texts
    return csv_bytes(columns)


def read_row(study: str, line: dict[str, str]) -> Row:
    seeds = int(line.pop(SEEDS))

    def estimate(name: str) -> Estimate:
        value, low, high, total, spread, measured = (
            None if text in ("", UNMEASURED) else float(text)
            for text in (line.get(f"{name}:{part}", "") for part in PARTS)
        )
        return Estimate(
            value, low, high, None, int(total or 0), spread, 0 if value is None else int(measured or seeds)
        )

    names = [key.removesuffix(":value") for key, text in line.items() if key.endswith(":value") and text]
    settings = {
        key: text[as_text(text[1:]) == text :] for key, text in line.items() if ":" not in key and text
    }
    return Row(study, settings, {name: estimate(name) for name in names}, seeds)


def read_results(folder: Path, study: str) -> list[Row]:
    """Return no rows for a study that has no file."""
    path = folder / f"{study}.csv"
    if not path.is_file():
        return []
    try:
        with path.open(encoding="utf-8", newline="") as file:
            return [read_row(study, line) for line in csv.DictReader(file)]
    except (ValueError, KeyError, TypeError, AttributeError, csv.Error) as error:
        raise InputError(
            f"{path} is damaged: {first_line(error)} Write it again with `advsieve report --results`."
        ) from error

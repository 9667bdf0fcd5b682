"""A study's rows as one small CSV file, which can be committed and read back without the MLflow store."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from advsieve.errors import InputError, first_line
from advsieve.results.pooling import PROTOCOL, Estimate, Row
from advsieve.results.settings import family_of
from advsieve.results.spreadsheet import as_text, csv_bytes

SEEDS, DOUBTS = "seeds", "doubts"
PARTS = ("value", "low", "high", "total", "spread", "seeds")
LEFT_OUT = ("median_", "attack_seconds", *(f"detection_rate_at_fpr_{start}" for start in (0, 10, 2)))
UNMEASURED = "none"


def says_something(key: str, rows: Sequence[Row]) -> bool:
    """The inner settings of a choice are kept where they are usually asked for, or tell its rows apart."""
    family, _, inner = key.partition(".")
    is_usual = family in ("attack", "detector", "samples") and "." not in inner and inner != "class"
    if not inner or is_usual or (inner in ("eps", "weights") and family in (*PROTOCOL, "fit_attack")):
        return True
    choices = {row.settings.get(family_of(key)) for row in rows}
    return len({(row.settings.get(family), row.settings.get(key)) for row in rows}) > len(choices)


def metric_cells(row: Row) -> dict[str, object]:
    cells: dict[str, object] = {DOUBTS: "\n".join(row.doubts)} if row.doubts else {}
    for name, estimate in row.metrics.items():
        if name.startswith(LEFT_OUT):
            continue
        cells[f"{name}:value"] = UNMEASURED
        for part in PARTS if estimate.value is not None else ():
            value = getattr(estimate, part)
            if value is not None and (part, value) not in (("total", 0), ("seeds", row.seeds)):
                cells[f"{name}:{part}"] = value if isinstance(value, int) else f"{value:.6g}"
    return cells


def result_csv(rows: Sequence[Row]) -> bytes:
    """A metric's columns are `NAME:value`, `NAME:low` and so on. Those before `seeds` are settings."""
    keys = sorted({key for row in rows for key in row.settings}, key=lambda key: ("." in key, key))
    cells = [{**row.settings, SEEDS: row.seeds} | metric_cells(row) for row in rows]
    filled = set().union(*cells)
    names = dict.fromkeys(name for row in rows for name in row.metrics)
    others = [SEEDS, DOUBTS, *(f"{name}:{part}" for name in names for part in PARTS)]
    columns = [key for key in keys if says_something(key, rows)] + [key for key in others if key in filled]
    return csv_bytes((map(line.get, columns) for line in cells), columns)


def read_row(study: str, cells: dict[str, str]) -> Row:
    line = {key: text[1:] if as_text(text[1:]) == text else text for key, text in cells.items() if text}
    seeds, doubts = int(line.pop(SEEDS)), line.pop(DOUBTS, "").splitlines()

    def estimate(name: str) -> Estimate:
        texts = (line.get(f"{name}:{part}", UNMEASURED) for part in PARTS)
        value, low, high, total, spread, measured = (None if t == UNMEASURED else float(t) for t in texts)
        measured = 0 if value is None else measured or seeds
        return Estimate(value, low, high, None, int(total or 0), spread, int(measured))

    names = [key.removesuffix(":value") for key in line if key.endswith(":value")]
    settings = {key: text for key, text in line.items() if ":" not in key}
    return Row(study, settings, {name: estimate(name) for name in names}, seeds, doubts)


def read_results(folder: Path, study: str) -> list[Row]:
    """Return no rows for a study that has no file."""
    path = folder / f"{study}.csv"
    if not path.is_file():
        return []
    try:
        lines = pd.read_csv(path, dtype=str, na_filter=False).to_dict("records")
        return [read_row(study, line) for line in lines]
    except (ValueError, KeyError) as error:
        raise InputError(
            f"{path} is damaged: {first_line(error)} Write it again with `advsieve report --results`."
        ) from error

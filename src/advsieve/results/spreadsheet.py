"""Tables as CSV in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")


def as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a cell as a formula."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not NUMBER.fullmatch(cell) else cell


def csv_bytes(rows: Iterable[Iterable[Any]], header: Sequence[str]) -> bytes:
    """Return `rows` under `header`. None is an empty cell."""
    import pandas as pd

    frame = pd.DataFrame([list(map(as_text, row)) for row in rows], columns=header, dtype=object)
    return str(frame.rename(columns=as_text).to_csv(index=False, lineterminator="\n")).encode()

"""Tables as CSV."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")


def as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a cell as a formula."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not NUMBER.fullmatch(cell) else cell


def cells(column: Sequence[Any] | NDArray[Any]) -> list[Any]:
    return column.tolist() if isinstance(column, np.ndarray) else [as_text(cell) for cell in column]


def csv_bytes(columns: Mapping[str, Sequence[Any] | NDArray[Any]]) -> bytes:
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, columns))
    writer.writerows(zip(*map(cells, columns.values()), strict=True))
    return file.getvalue().encode()

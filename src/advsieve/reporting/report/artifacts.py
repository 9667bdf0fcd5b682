"""What a job and the report agree on: the names and the form of the files that the job leaves for it."""

import re
from typing import Any

import numpy as np

FORMAT = 1
RECORD, GALLERY, SCORES, FPR_SWEEP = "report.json", "gallery.png", "scores.csv", "fpr_sweep.csv"
ROC_RATES = np.logspace(-4, 0, 121)
BINS_A_LEVEL = 4
"""Value histograms are finer than the grey levels, to show the values that lie between them."""


def setting_text(value: Any) -> str:
    """Return a setting as a user would type it, so that `8/255` can be found by that name."""
    if isinstance(value, float):
        levels = value * 255
        is_whole = 0 < value < 1 and round(levels) > 0 and abs(levels - round(levels)) < 1e-9
        return f"{round(levels)}/255" if is_whole and round(value, 4) != value else f"{value:.10g}"
    if isinstance(value, list | tuple):
        return f"[{' '.join(map(setting_text, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def setting_number(text: str) -> float | None:
    """Return the number in `text`, which may be a fraction, or None if it is no number."""
    match = re.fullmatch(r"(-?\d*\.?\d+(?:e[-+]?\d+)?)(?:/([1-9]\d*))?", text)
    return float(match[1]) / float(match[2] or 1) if match else None

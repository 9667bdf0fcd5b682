"""What a job leaves behind: files in its own folder, and the parameters and metrics of its MLflow run."""

import json
import platform
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from advsieve.evaluation.calibration import Scores
from advsieve.evaluation.measurement import ScoredPart
from advsieve.reporting.figures import examples_figure, histogram_figure, roc_figure
from advsieve.reporting.tables import csv_bytes
from advsieve.reporting.terminal import describe
from advsieve.rows import Rows

LIBRARIES = (
    "advsieve hydra-core mlflow numba numpy pillow pytorch-lightning timm torch torchattacks torchvision"
)
SHOWN_IMAGES = 5
# Steps are whole numbers, so the sweep is charted in hundredths of a percent.
STEPS_IN_ONE = 10_000
CHARTED_POINTS = 60

Series = dict[str, dict[int, float]]


@cache
def versions() -> bytes:
    found = {name: version(name) for name in LIBRARIES.split()}
    return json.dumps({"python": platform.python_version()} | found, indent=1).encode()


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return dotted keys, in the characters that MLflow allows in a name."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        name = prefix + re.sub(r"[^\w.\- ]", "_", str(key))
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def result_metrics(result: Mapping[str, Any]) -> Series:
    values = {"threshold": result["threshold"], "above_chance": result["above_chance"]}
    values |= result["attack_sizes"] | result["timings"]
    for name, rate in result["rates"].items():
        values |= {
            name: rate["value"],
            f"uncertainty/{name}_low": rate["low"],
            f"uncertainty/{name}_high": rate["high"],
        }
    # What cannot be measured is left out: any number in its place would be sorted and averaged.
    return {name: {0: float(value)} for name, value in values.items() if value is not None}


def sweep_series(sweep: Mapping[str, Scores]) -> Series:
    """Return the sweep, thinned to points that lie densest at the low rates that matter."""
    rates = sweep["calibrated_fpr"]
    rows = np.unique(np.geomspace(1, len(rates), CHARTED_POINTS).round().astype(int)) - 1
    steps = (rates[rows] * STEPS_IN_ONE).round().astype(int).tolist()
    return {
        f"fpr_sweep/{name}": dict(zip(steps, sweep[name][rows].tolist(), strict=True))
        for name in ("detection_rate", "false_positive_rate")
        if not np.isnan(sweep[name]).any()
    }


def training_series(role: str, histories: Sequence[Sequence[Mapping[str, float]]]) -> Series:
    series: Series = {}
    for number, history in enumerate(histories):
        for epoch, record in enumerate(history, 1):
            for name, value in record.items():
                series.setdefault(f"{role}{number + 1 if number else ''}/{name}", {})[epoch] = value
    return series


def score_table(indices: Sequence[int], part: ScoredPart) -> bytes:
    scores = {"clean": part.clean, "attacked": part.attacked} | part.controls
    columns = vars(part.outcomes) | {f"{name}_score": values for name, values in scores.items()}
    return csv_bytes({"index": np.array(indices)} | columns)


def job_figures(result: Mapping[str, Any], part: ScoredPart, clean: Rows, attacked: Rows) -> dict[str, bytes]:
    title, threshold = describe(result["conditions"]), result["threshold"]
    figures = {
        "roc.png": roc_figure(title, part, threshold),
        "histogram.png": histogram_figure(title, part, threshold),
    }
    # The first that worked, so that they are not picked for their scores.
    rows = np.flatnonzero(part.outcomes.success)[:SHOWN_IMAGES]
    if len(rows):
        captions = [
            f"class {part.outcomes.label[row]} to {part.outcomes.predicted[row]}\n"
            + ("flagged" if part.attacked[row] > threshold else "missed")
            for row in rows
        ]
        positions = torch.from_numpy(rows)
        figures["examples.png"] = examples_figure(title, clean[positions], attacked[positions], captions)
    return figures

"""A job's parameters, metrics, tags and files in its MLflow run."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from advsieve.evaluation.curves import sweep
from advsieve.results import Result
from advsieve.results.boards import EVASION, MAIN_RATES
from advsieve.results.result import HEADLINE
from advsieve.results.settings import METHOD, setting_texts
from advsieve.results.text import CHANCE, LABELS, describe, knowledge, written
from advsieve.tracking.descriptions import DESCRIPTION_TAG, RUNNING, figure, joined, table, text
from advsieve.tracking.store import Run
from advsieve.tracking.views import run_page

# Steps are whole numbers, so the sweep is charted in hundredths of a percent.
STEPS_IN_ONE = 10_000
CHARTED_POINTS = 60

Series = dict[str, dict[int, float]]


def log_settings(run: Run, config: Mapping[str, Any], conditions: Mapping[str, Any]) -> None:
    """Before a job starts, log its `config` by dotted keys, and its `conditions` by their short names."""
    texts = setting_texts(config) | setting_texts(conditions)
    # A parameter cannot be changed, so the attack's method waits for the result.
    run.log({key: text for key, text in texts.items() if key != METHOD and ".suggested." not in key})


def log_stage(run: Run, stage: str) -> None:
    """Say on a running job's page what it is doing. That also tells where it was, should it be killed."""
    run.log(tags={"stage": stage, DESCRIPTION_TAG: f"{RUNNING} It is {stage}."})


def description(run: Run, result: Result) -> str:
    """Return the top of a job's page: its headline metrics, its doubts and its ROC curve."""
    names = [name for name in (*MAIN_RATES, EVASION) if name in result.rates]
    names += [name for name in HEADLINE if name not in names]
    rates = table(["metric", "value"], [[LABELS[name], written(name, result.rates[name])] for name in names])
    notes = ["Brackets hold 95% intervals.", CHANCE.get(result.chance, ""), *knowledge(result.conditions)]
    sweep = result.job.get("sweep")
    return joined(
        [
            f"**{text(describe(result.conditions))}**",
            rates,
            text(" ".join(notes)),
            *(f"**Doubt:** {text(doubt)}" for doubt in result.doubts),
            figure(run.id, "roc.png", "Detection rate against false-positive rate"),
            f"[The sweep that this job belongs to]({run_page(run.experiment, sweep)})" if sweep else "",
        ]
    )


def result_metrics(result: Result) -> Series:
    values: dict[str, float | None] = {"threshold": result.threshold, "above_chance": result.above_chance}
    values |= result.attack_sizes | result.timings
    for name, rate in result.rates.items():
        values |= {
            name: rate.value,
            f"uncertainty/{name}_low": rate.low,
            f"uncertainty/{name}_high": rate.high,
        }
    # What cannot be measured is left out: any number in its place would be sorted and averaged.
    return {name: {0: float(value)} for name, value in values.items() if value is not None}


def sweep_series(result: Result) -> Series:
    """Return the sweep of the false-positive rate, thinned to points that lie densest at low rates."""
    scores = result.record().scores()
    table = sweep(scores.calibration, scores.clean, scores.adversarial)
    rates = table["calibrated_fpr"]
    rows = np.unique(np.geomspace(1, len(rates), CHARTED_POINTS).round().astype(int)) - 1
    steps = (rates[rows] * STEPS_IN_ONE).round().astype(int).tolist()
    return {
        f"fpr_sweep/{name}": dict(zip(steps, table[name][rows].tolist(), strict=True))
        for name in MAIN_RATES
        if not np.isnan(table[name]).any()
    }


def training_series(result: Result) -> Series:
    series: Series = {}
    for role, histories in result.histories.items():
        for number, history in enumerate(histories):
            for epoch, metrics in enumerate(history, 1):
                for name, value in metrics.items():
                    series.setdefault(f"{role}{number + 1 if number else ''}/{name}", {})[epoch] = value
    return series


def log_result(run: Run, result: Result, files: Mapping[str, bytes]) -> None:
    """Log a finished job's `result` and its `files`, by name, to `run`."""
    tags = {"chance": result.chance, "doubts": " ".join(result.doubts), "stage": "finished"}
    tags[DESCRIPTION_TAG] = description(run, result)
    tags |= {f"code.{role}": digest for role, digest in result.code.items()}
    parameters = {}
    if method := result.settings.get(METHOD):
        parameters[METHOD] = method
        name = run.client.get_run(run.id).info.run_name
        tags["mlflow.runName"] = re.sub(r"(?<!\S)((?:attack\.)?method=)\S+", rf"\g<1>{method}", name, count=1)
    series = result_metrics(result) | sweep_series(result) | training_series(result)
    run.log(parameters, series, {name: str(value) for name, value in tags.items() if value})
    run.attach(files)

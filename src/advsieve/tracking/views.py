"""Saved views of MLflow's table of runs, which show the rates with no column or chart to choose.

MLflow documents neither their keys nor its pages' addresses. `make browser` checks both.
"""

import json
from collections.abc import Sequence
from typing import Any

VIEW_TAG, RATES = "mlflow.sharedViewState.", "rates"
PARENT_TAG = "mlflow.parentRunId"
# Without this the dashboard shows its pages for language models.
MODE = "machine_learning"
METRICS = {"detection_rate": 125, "false_positive_rate": 155, "auroc": 85, "attack_success_rate": 165}
"""The headline metrics, each with its column's width in pixels."""
NAME = "attributes.`Run Name`"
CURVE = {
    "uuid": "curve",
    "type": "LINE",
    "metricSectionId": "detection",
    "metricKey": "fpr_sweep/detection_rate",
    "selectedMetricKeys": ["fpr_sweep/detection_rate"],
    "xAxisKey": "metric",
    "selectedXAxisMetricKey": "fpr_sweep/false_positive_rate",
    "useGlobalXaxisKey": False,
    "xAxisScaleType": "log",
    "scaleType": "linear",
    "lineSmoothness": 0,
}
# MLflow adds a chart against the step for each metric that has none, not even a deleted one.
BY_STEP = [
    {"uuid": name, "type": "LINE", "metricKey": name, "isGenerated": True, "deleted": True}
    for name in ("fpr_sweep/detection_rate", "fpr_sweep/false_positive_rate")
]
CHARTS = {
    "compareRunSections": [
        {"uuid": "detection", "name": "Detection", "display": True, "isReordered": True, "columns": 1}
    ],
    "compareRunCharts": [CURVE, *BY_STEP],
    "isAccordionReordered": True,
    "autoRefreshEnabled": True,
}


def view_state(sweep: str | None = None) -> dict[str, Any]:
    """Return the view of a study's runs, or of the jobs of the `sweep` with this run id."""
    widths = {f"metrics.`{name}`": width for name, width in METRICS.items()}
    widths |= {"tags.`chance`": 160, "tags.`stage`": 160, "tags.`error`": 500}
    # MLflow folds jobs under their sweep, unless the start time is spelt in this other way.
    order: dict[str, Any] = {"orderByKey": "attributes.`start_time`", "orderByAsc": False}
    if sweep:
        order = {"orderByKey": "tags.`mlflow.runName`", "orderByAsc": True}
        order["searchFilter"] = f"tags.`{PARENT_TAG}` = '{sweep}'"
    return order | {
        "selectedColumns": list(widths),
        "columnOrder": [NAME, *widths],
        "columnWidths": widths | {NAME: 320},
        "runsHiddenMode": "FIRST_20_RUNS",
        **CHARTS,
    }


BROWSER_DEFAULTS = {
    "-ExperimentPage-.*-ReactComponentState$": view_state(),
    "-RunPage-.*-model-chartUIState$": CHARTS,
    "^mlflow.assistant.fab.autoOpenedOnFirstLoad": True,  # Its panel would cover the table.
}
"""What `advsieve ui` starts a browser with, by a pattern for the key that MLflow stores it under."""


def view_tag(sweep: str | None = None) -> tuple[str, str]:
    """Return the study's tag that saves a view. Only the whole study's is named, and so listed."""
    state = json.dumps(view_state(sweep))
    saved = state if sweep else json.dumps({"name": "Rates", "createdAt": 0, "state": state})
    return VIEW_TAG + (sweep or RATES), saved


def page(experiment: str, path: str = "runs", options: Sequence[str] = ()) -> str:
    return f"#/experiments/{experiment}/{path}?{'&'.join([f'workflowType={MODE}', *options])}"


def table_page(experiment: str, sweep: str | None = None, *, as_chart: bool = False) -> str:
    options = [f"viewStateShareKey={sweep or RATES}", f"compareRunsMode={'CHART' if as_chart else 'TABLE'}"]
    return page(experiment, options=options)


def run_page(experiment: str, run: str) -> str:
    return page(experiment, f"runs/{run}")

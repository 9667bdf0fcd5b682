"""Handing a job's outputs to the user: its files, its MLflow run, and its bundle."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from advsieve.cache.store import Cache
from advsieve.engine.describing import report_files
from advsieve.engine.job import JobOutputs
from advsieve.engine.plan import Plan
from advsieve.engine.result import conditions
from advsieve.evaluation.curves import sweep
from advsieve.rank import Rank
from advsieve.reporting import job_record
from advsieve.reporting.report.artifacts import FPR_SWEEP, SCORES
from advsieve.reporting.tables import csv_bytes
from advsieve.sweeps.state import RESULT
from advsieve.tracking.store import Run
from advsieve.workdir import Workdir, write_atomically


def resolved_config(plan: Plan) -> dict[str, Any]:
    return plan.settings.model_dump(mode="json")


def parameters(plan: Plan) -> dict[str, Any]:
    """Return every setting by its dotted key, and the short names that runs are usually searched by."""
    config = resolved_config(plan)
    config["dataset"].pop("suggested", None)
    return job_record.flatten(config) | conditions(plan)


def publish(plan: Plan, outputs: JobOutputs, result: dict[str, Any], folder: Path, run: Run) -> None:
    part = outputs.part
    rates = sweep(outputs.calibration, part.clean, part.adversarial)
    images = outputs.clean.column("images"), outputs.attacked.column("images")
    # Illustrations are light work, so they need no ranks.
    rank = Rank(shows_progress=False)
    cache = Cache(Workdir(plan.settings.workdir), lambda stage, draft: stage.run(draft, rank))
    files = report_files(plan, outputs, result, cache)
    result["job"]["computed"] = dict(cache.computed + Counter(result["job"]["computed"]))
    files |= job_record.job_figures(result, part, *images) | {
        "config.yaml": yaml.safe_dump(resolved_config(plan), sort_keys=False, allow_unicode=True).encode(),
        "versions.json": job_record.versions(),
        FPR_SWEEP: csv_bytes(rates),
        SCORES: job_record.score_table(result[f"{plan.settings.report_on}_indices"], part),
        RESULT: json.dumps(result, indent=1, allow_nan=False).encode(),
    }
    run.log(
        series=job_record.result_metrics(result)
        | job_record.sweep_series(rates)
        | job_record.training_series("target", outputs.target.histories)
        | job_record.training_series("detector", outputs.detector.histories)
    )
    run.attach(files)
    for name, content in files.items():  # The result comes last, so that it vouches for the rest.
        write_atomically(folder / name, content)

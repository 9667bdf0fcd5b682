"""The files that a job leaves in its folder and on its MLflow run."""

import json
import platform
from functools import cache
from importlib.metadata import version

import pandas as pd
import yaml

from advsieve.cache.store import Cache
from advsieve.engine.describing import report_files
from advsieve.engine.job import JobOutputs
from advsieve.engine.plan import Plan
from advsieve.evaluation.curves import sweep
from advsieve.reporting.figures import job_figures
from advsieve.results import Result
from advsieve.results.record import FPR_SWEEP, RESULT, SCORES
from advsieve.results.spreadsheet import as_text

LIBRARIES = (
    "advsieve hydra-core mlflow numba numpy pillow pytorch-lightning timm torch torchattacks torchvision"
)


@cache
def versions() -> bytes:
    found = {name: version(name) for name in LIBRARIES.split()}
    return json.dumps({"python": platform.python_version()} | found, indent=1).encode()


def job_files(plan: Plan, outputs: JobOutputs, result: Result, cache: Cache) -> dict[str, bytes]:
    """Return each file by its name, and note in `result.job` how many stages `cache` had to compute.

    `result.json` comes last, so that it vouches for the others if they are written in this order.
    """
    part, config = outputs.part, plan.settings.model_dump(mode="json")
    files = report_files(plan, outputs, result, cache)
    result.job["computed"] = dict(cache.computed)
    names, outcomes = plan.data.shown_names(), part.outcomes
    files |= job_figures(
        result, part, outputs.clean.column("images"), outputs.attacked.column("images"), names
    )
    scores = {"clean": part.clean, "attacked": part.attacked} | part.controls
    tables = {
        FPR_SWEEP: sweep(outputs.calibration, part.clean, part.adversarial),
        SCORES: {"index": getattr(result, f"{plan.settings.report_on}_indices")}
        | vars(outcomes)
        | {f"{name}_score": values for name, values in scores.items()}
        | {
            f"{role}_name": [as_text(names[each]) for each in getattr(outcomes, role)]
            for role in ("label", "predicted")
        },
    }
    for name, columns in tables.items():
        files[name] = pd.DataFrame(columns).to_csv(index=False, na_rep="nan", lineterminator="\n").encode()
    return files | {
        "config.yaml": yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode(),
        "versions.json": versions(),
        RESULT: result.to_json(),
    }

"""One plan from its stages to its result and, if it is tracked, its files and its MLflow run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from advsieve.arithmetic import has_bfloat16
from advsieve.bundle import CalibratedDetector
from advsieve.cache.entries import Draft
from advsieve.cache.stage import Stage
from advsieve.cache.store import Cache
from advsieve.distributed.executor import Executor
from advsieve.distributed.machine import training_precision
from advsieve.engine.exporting import calibrated_detector
from advsieve.engine.job import Job, JobOutputs
from advsieve.engine.plan import Plan
from advsieve.engine.result import conditions, make_result
from advsieve.engine.stages.learning import TrainingSetup
from advsieve.randomness import CPU
from advsieve.results import Result

if TYPE_CHECKING:
    from advsieve.tracking.store import Run

ACTIVITIES = {
    "data": "checking the data",
    "images": "reading images",
    "targets": "training or loading the target",
    "predictions": "measuring clean accuracy",
    "attacks": "preparing or checking the attack",
    "examples": "attacking",
    "detectors": "fitting the detector",
    "controls": "scoring",
    "scores": "scoring",
}
"""What a job is doing while it computes each kind of stage."""


@dataclass(frozen=True)
class FinishedJob:
    job: Job
    outputs: JobOutputs
    result: Result
    files: dict[str, bytes] = field(default_factory=dict)

    def calibrated_detector(self) -> CalibratedDetector:
        return calibrated_detector(self.job, self.outputs, self.result)


def run_plan(plan: Plan, executor: Executor, tell: Callable[[str], None] = lambda _: None) -> FinishedJob:
    """`tell` hears what the job is doing, before each stage that is not cached."""

    def execute(stage: Stage, draft: Draft) -> None:
        tell(ACTIVITIES.get(stage.kind, f"computing {stage.kind}"))
        executor(stage, draft)

    cache = Cache(executor.workdir, execute, announces_waits=executor.share.jobs == 1)
    device = executor.devices[0]
    setup = TrainingSetup(training_precision(plan.settings.trainer, device), device.type, executor.rank_count)
    job = Job(plan, cache, setup, has_bfloat16(device), CPU if executor.ranks_hold_cards else device)
    outputs = job.run()
    result = make_result(plan, outputs, cache)
    result.job["computed"] = dict(cache.computed)
    return FinishedJob(job, outputs, result)


def run_tracked(plan: Plan, executor: Executor, run: "Run", label: dict[str, Any]) -> FinishedJob:
    """Also write any bundle, and log it, the result and the files to `run`. `label` places it in a sweep."""
    # MLflow and Matplotlib take seconds to import, which a job that is not tracked is spared.
    from advsieve.job_files import job_files
    from advsieve.tracking.results import log_result, log_settings, log_stage

    log_settings(run, plan.settings.model_dump(mode="json"), conditions(plan))
    finished = run_plan(plan, executor, lru_cache(1)(partial(log_stage, run)))  # It logs only a change.
    result = finished.result
    result.job |= label | {"mlflow_run": run.id}
    if plan.settings.export:
        from advsieve.tracking.model import log_bundle

        finished.calibrated_detector().save(plan.settings.export)
        result.job["mlflow_model"] = log_bundle(run, plan.settings.export)
    finished.files.update(job_files(plan, finished.outputs, result, finished.job.cache))
    log_result(run, result, finished.files)
    return finished

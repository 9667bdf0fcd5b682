"""One job from its config to its files and its MLflow run."""

import os
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from advsieve.bundle.destination import is_bundle
from advsieve.config.overrides import ARGUMENTS, ROLES, user_key
from advsieve.config.presets import as_chosen
from advsieve.distributed.cluster import cluster
from advsieve.distributed.executor import open_executor
from advsieve.distributed.machine import CoreShare, rank_count
from advsieve.distributed.stopping import exit_with_parent
from advsieve.engine.plan import Plan, make_plan
from advsieve.engine.result import conditions
from advsieve.errors import InputError, NotRunError, explain, first_line
from advsieve.logs import show_logs
from advsieve.reporting.terminal import dashboard_hint, print_result, resume_command, say, warn
from advsieve.results import Result
from advsieve.results.record import RESULT
from advsieve.results.settings import CHOICES, setting_texts
from advsieve.results.text import describe, number
from advsieve.runner import run_tracked
from advsieve.sweeps.state import FAILURE, SweepState, write_json
from advsieve.tracking.attempts import job_tags
from advsieve.tracking.store import Run, Store
from advsieve.workdir import Workdir, absolute, write_atomically


def plan_job(composed: DictConfig, choices: dict[str, str], number_in_sweep: int | None) -> Plan:
    try:
        config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {first_line(error)} Give it a value.") from error
    if number_in_sweep is not None and config.get("export"):
        config["export"] = Path(str(config["export"]), str(number_in_sweep))
    names = {"dataset": choices.get("dataset", "")}
    for section in ("model", "attack", "detector", *ROLES):
        if isinstance(node := config.get(section), dict) and node:
            names[section], config[section] = as_chosen(
                ROLES.get(section, section), choices.get(section), node
            )
    return make_plan(config, names)


@dataclass(frozen=True)
class Launch:
    """One job as Hydra hands it over. `number` is its place in `sweep`."""

    config: DictConfig
    choices: dict[str, str]
    folder: Path
    sweep: SweepState | None = None
    number: int = 0

    @property
    def workdir(self) -> Workdir:
        return Workdir.at(self.config.workdir)

    @property
    def share(self) -> CoreShare:
        threads = self.sweep and self.sweep.threads
        return CoreShare(threads or torch.get_num_threads(), self.sweep.at_once if self.sweep else 1)

    @property
    def label(self) -> dict[str, Any]:
        return {"sweep": self.sweep and self.sweep.run_id, "number": self.number}

    @property
    def tags(self) -> dict[str, str]:
        return job_tags(resume_command(os.environ.get(ARGUMENTS)), OmegaConf.to_container(self.config))

    def plan(self) -> Plan:
        plan = plan_job(self.config, self.choices, self.number if self.sweep else None)
        rank_count(plan.settings.trainer, parallel=False)
        return plan

    def measure(self, plan: Plan, run: Run) -> Result:
        with open_executor(plan.settings.trainer, self.workdir, self.share) as executor:
            finished = run_tracked(plan, executor, run, self.label)
        for name, content in finished.files.items():
            write_atomically(self.folder / name, content)
        return finished.result


def run_alone(launch: Launch) -> None:
    plan = launch.plan()
    if found := plan.data.describe():
        images = plan.model.preprocessing
        say(f"Found {found}. The model takes them as {' x '.join(map(str, images.shape))}.")
    with Store(launch.workdir).run(plan.settings.study, describe(conditions(plan)), tags=launch.tags) as run:
        result = launch.measure(plan, run)
    print_result(result)
    if plan.settings.export:
        say(f"Bundle: {plan.settings.export}, and in MLflow {result.job['mlflow_model']}")
    say(f"Result: {launch.folder / RESULT}\n{dashboard_hint(launch.workdir)}")


def run_in_sweep(launch: Launch, sweep: SweepState) -> None:
    """A failure is recorded for the summary, and does not reach Hydra, which would drop the other jobs."""
    place = f"[{launch.number + 1}/{len(sweep.jobs)}] {sweep.name(launch.number) or 'job'}"
    study, name = str(launch.config.study), sweep.run_name(launch.number)
    try:
        with Store(launch.workdir).run(study, name, sweep.run_id, launch.tags) as run:
            try:
                plan = launch.plan()
            except Exception:  # The run would otherwise not say what it tried.
                chosen = {key: launch.choices.get(key) for key in CHOICES}
                run.log(setting_texts({k: v for k, v in sweep.jobs[launch.number].items() if v} | chosen))
                raise
            result = launch.measure(plan, run)
        say(f"{place}: detection rate {number('detection_rate', result.detection_rate)}")
    except Exception as error:
        not_run = isinstance(error, NotRunError)
        warn(f"{place} {'was not run' if not_run else 'failed'}: {explain(error)}")
        if (root := launch.config.get("export")) and is_bundle(old := absolute(root) / str(launch.number)):
            warn(f"{place}: the bundle {old} may be an earlier run's, as this job did not finish.")
        (launch.folder / RESULT).unlink(missing_ok=True)
        with suppress(OSError):  # The disk may be full. The summary counts a job without a result as failed.
            write_json(
                launch.folder / FAILURE, {"error": explain(error), "not_run": not_run, "job": launch.label}
            )


def chosen_configs(hydra: Any) -> dict[str, str]:
    return {user_key(group): choice for group, choice in hydra.runtime.choices.items() if choice}


def run_job(config: DictConfig) -> None:
    show_logs()
    hydra = HydraConfig.get()
    choices = chosen_configs(hydra)
    folder = Path(hydra.runtime.output_dir)
    with chdir(hydra.runtime.cwd), cluster() as coordinates:
        if not coordinates:
            return
        for stale in (RESULT, FAILURE):
            (folder / stale).unlink(missing_ok=True)
        if hydra.mode != RunMode.MULTIRUN:
            run_alone(Launch(config, choices, folder))
            return
        sweep = SweepState.read(Path(hydra.sweep.dir))
        if sweep.workers_parent:
            exit_with_parent(sweep.workers_parent)
        run_in_sweep(Launch(config, choices, folder, sweep, int(hydra.job.num)), sweep)

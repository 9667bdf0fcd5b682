"""The two ends of a multirun: its parent run in MLflow, and its summary."""

import os
from collections import Counter
from pathlib import Path

import torch
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig

from advsieve.arguments import validate
from advsieve.bundle import check_sweep_destination
from advsieve.config.overrides import ARGUMENTS
from advsieve.config.preflight import check_jobs
from advsieve.config.studies import sweep_jobs
from advsieve.distributed import cluster
from advsieve.distributed.machine import rank_count, usable_cards
from advsieve.distributed.settings import TrainerSettings
from advsieve.distributed.stopping import until_command_ends
from advsieve.distributed.submitit_gpus import hand_on_gpus
from advsieve.errors import JobError, cause, require
from advsieve.reporting.terminal import dashboard_hint, resume_command, say, warn
from advsieve.sweeps.description import description, while_running
from advsieve.sweeps.state import NO_RESULT, Failure, SweepState
from advsieve.sweeps.summary import (
    all_results,
    group_seeds,
    print_summary,
    rankings,
    summary_csv,
    summary_map,
    summary_roc,
)
from advsieve.tracking.descriptions import COMMAND_TAG, DESCRIPTION_TAG, LONGEST
from advsieve.tracking.store import Run, Store
from advsieve.tracking.views import view_tag
from advsieve.workdir import Workdir, absolute, write_atomically


def jobs_at_once(config: DictConfig, jobs: int) -> int:
    """Return how many jobs will share this machine, and set joblib's count if the user left it open."""
    launcher = config.hydra.launcher
    if "n_jobs" not in launcher:
        return jobs if launcher._target_.endswith("LocalLauncher") else 1
    threads, trainer = torch.get_num_threads(), validate(TrainerSettings, dict(config.trainer), "trainer")
    room = (len(usable_cards(trainer)) or threads) // rank_count(trainer, parallel=True)
    asked = launcher.n_jobs if launcher.n_jobs > 0 else room + 1 + launcher.n_jobs
    launcher.n_jobs = max(1, min(jobs, asked))
    return int(launcher.n_jobs)


def start(config: DictConfig) -> None:
    loader = GlobalHydra.instance().config_loader()
    planned = sweep_jobs(config, loader)
    jobs = [job.varied for job in planned]
    for key in ("workdir", "study"):
        require(key not in jobs[0], f"A sweep has one {key}. Run one command for each.")
    if config.get("export"):
        check_sweep_destination(absolute(config.export), len(jobs))
    launcher, at_once = config.hydra.launcher, jobs_at_once(config, len(jobs))
    require(
        not cluster.joined or launcher._target_.endswith("BasicLauncher"),
        "Under srun or torchrun all ranks work on one job at a time. Leave hydra/launcher at basic.",
    )
    runs_here = not launcher._target_.endswith("SlurmLauncher")
    if runs_here:  # Slurm's nodes may have files that this machine lacks.
        check_jobs(config, planned, loader)
    else:
        for job in planned:
            loader.load_sweep_config(config, job.overrides)
    if launcher._target_.endswith("LocalLauncher"):
        # Jobs that run side by side divide the cards among themselves.
        asked = launcher.gpus_per_node or torch.cuda.device_count()
        hand_on_gpus(max(asked, torch.cuda.device_count()) if at_once > 1 else asked)
        launcher.gpus_per_node = None
        # Left alone, submitit kills its local jobs after an hour.
        if not any("launcher.timeout_min" in override for override in config.hydra.overrides.hydra):
            launcher.timeout_min = max(launcher.timeout_min, 14 * 24 * 60)
    if at_once > 1:
        # Threads that spin while they wait would take the cores of the other jobs.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

    workdir, folder = Workdir.at(config.workdir), Path(config.hydra.sweep.dir)
    store, varied = Store(workdir), list(jobs[0])
    name = f"sweep over {', '.join(varied)}" if varied else "sweep"
    run = until_command_ends.enter_context(store.run(str(config.study), name))
    run.client.set_experiment_tag(run.experiment, *view_tag(run.id))
    tags = {
        COMMAND_TAG: resume_command(os.environ.get(ARGUMENTS))[:LONGEST],
        DESCRIPTION_TAG: while_running(run),
    }
    run.log({"overrides": " ".join(config.hydra.overrides.task), "jobs": len(jobs)}, tags=tags)
    threads = torch.get_num_threads() if runs_here else None
    workers_parent = os.getpid() if "n_jobs" in launcher and at_once > 1 else None
    state = SweepState(run.id, jobs, [job.overrides for job in planned], threads, at_once, workers_parent)
    state.write(folder)
    counted = "1 job" if len(jobs) == 1 else f"{len(jobs)} jobs"
    say(f"Running {counted}, {at_once} at a time." if at_once > 1 else f"Running {counted}.")
    until_command_ends.push(lambda kind, error, traceback: finish(state, folder, store, run, error))


def finish(state: SweepState, folder: Path, store: Store, run: Run, error: BaseException | None) -> None:
    store.close_abandoned_runs()
    outcomes = state.outcomes(folder)
    if error and not (isinstance(error, Exception) and any(each is not NO_RESULT for each in outcomes)):
        return
    groups, total = group_seeds(state.jobs, outcomes), len(outcomes)
    ranked = rankings(groups)
    print_summary(groups, ranked)
    files = {
        "summary.csv": summary_csv(groups),
        "heat_map.png": summary_map(groups),
        "roc.png": summary_roc(groups),
    }
    written = {name: content for name, content in files.items() if content}
    for name, content in written.items():
        write_atomically(folder / name, content)
    run.attach(written)
    failures = {number: each for number, each in enumerate(outcomes) if isinstance(each, Failure)}
    failed = {number: failure for number, failure in failures.items() if not failure.not_run}
    counts = {"jobs_finished": {0: total - len(failures)}, "jobs_failed": {0: len(failed)}}
    tags = {
        DESCRIPTION_TAG: description(run, groups, ranked, written),
        "doubts": " ".join(all_results(groups).doubts),
    }
    run.log(series=counts, tags={name: text[:LONGEST] for name, text in tags.items() if text})
    say(f"Summary: {folder / 'summary.csv'}\n{dashboard_hint(store.workdir)}")
    for reason, count in Counter(failure.error for failure in failures.values() if failure.not_run).items():
        warn(f"{count} of {total} jobs were not run: {reason}")
    for number, failure in failed.items():
        warn(f"[{number + 1}/{total}] {state.name(number)} failed: {cause(failure.error)}")
    if failed and not error:
        raise JobError(f"{len(failed)} of {total} jobs failed.")
    require(len(failures) < total or error, "No job could be run.")

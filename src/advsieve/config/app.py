"""`advsieve run`: Hydra's command line, with its errors put in a user's terms."""

import importlib
import inspect
import os
import re
import shlex
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from types import ModuleType
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from submitit.core.utils import FailedJobError, UncompletedJobError

from advsieve.config.locations import CONF, EXPERIMENTS
from advsieve.config.overrides import ARGUMENTS, ROLES, SAME, TEXT_KEY, hydra_arguments, user_key
from advsieve.config.startup import importing
from advsieve.distributed.cluster import cluster
from advsieve.distributed.stopping import Abort, until_command_ends
from advsieve.distributed.submitit_gpus import take_gpus
from advsieve.errors import InputError, JobError, first_line
from advsieve.workdir import absolute
from hydra_plugins._advsieve import GridSweeper

JOB_MODULES = (
    "advsieve.config.jobs",
    "advsieve.config.multirun",
    "advsieve.job_files",
    "mlflow.store.tracking.sqlalchemy_store",
)


def import_for_good(*modules: str) -> list[ModuleType]:
    with importing():
        return list(map(importlib.import_module, modules))


def job(config: DictConfig) -> None:
    take_gpus()
    import_for_good(*JOB_MODULES)
    from advsieve.config.jobs import run_job

    try:
        run_job(config)
    except Exception as error:  # Hydra would add a line of its own.
        raise Abort from error


class SweepOpener(Callback):
    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        import_for_good(*JOB_MODULES)
        from advsieve.config.multirun import start

        try:
            start(config)
        except Exception as error:  # Hydra would only warn of it, and go on.
            raise Abort from error


def register_signatures() -> None:
    """Let a shipped config take its defaults from the class, as `/signature/CLASS@_here_`."""
    from advsieve.defaults import default_settings

    for package in import_for_good("advsieve.attacks", "advsieve.detectors"):
        for name in package.__all__:
            if hasattr(kind := getattr(package, name), "for_data") and not inspect.isabstract(kind):
                ConfigStore.instance().store(name, default_settings(kind), "signature")


def register() -> None:
    register_signatures()
    OmegaConf.register_new_resolver("path", lambda path: str(absolute(path)), replace=True)
    Plugins.instance().register(GridSweeper)
    for group in set(ROLES.values()):
        ConfigStore.instance().store(SAME, {}, group)
    for path in EXPERIMENTS.glob("*.yaml"):
        ConfigStore.instance().store(path.stem, OmegaConf.load(path), "experiment", "_global_")


def describe_mistake(error: Exception) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"There is no {group} named {name}. Choose from: {', '.join(error.options)}."
    if isinstance(error, OverrideParseException):
        return f"Cannot read `{error.override}`. Write key=value, with quotes around special characters."
    if unknown := re.match(r"Could not override '([^']*)'", text):
        key = user_key(unknown[1])
        if (role := key.partition(".")[0]) in ROLES and f"Key '{role}'" in str(error.__cause__):
            return f"To set {key}, first choose one with {role}=NAME."
        return (
            f"There is no setting {key} for these choices, or for one of them in a sweep. "
            "`advsieve run --help` lists the main ones, and `--cfg job` all of them."
        )
    if ambiguous := re.match(r"Ambiguous value for argument '(.*)'", text):
        key, _, value = ambiguous[1].partition("=")
        several = f"`{ambiguous[1]}` gives several values. Add -m to run a job for each."
        if TEXT_KEY.fullmatch(key):
            return (
                f"There is no file or folder {value}; a new one is \"{key}='{value}'\". As typed, {several}"
            )
        return several
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        return (
            f"{mark.name}, line {mark.line + 1}, column {mark.column + 1}: {error.problem}. Correct the YAML."
        )
    if isinstance(error, yaml.reader.ReaderError):
        return f"{error.name}, character {error.position + 1}: {error.reason}. Correct the YAML."
    return " ".join(first_line(each) for each in (error, error.__cause__) if each)


def run_hydra() -> None:
    try:
        register()
        hydra.main(str(CONF), "config", version_base="1.3")(job)()
    except (HydraException, MissingConfigException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise InputError(describe_mistake(error)) from error
    except (BrokenExecutor, FailedJobError, UncompletedJobError) as error:
        raise JobError(
            "A job's process was killed, or ran out of memory or time. Jobs that submitit started "
            "may still be running. Run the same command to go on."
        ) from error


def run(arguments: Sequence[str]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, where it would print a traceback and exit.
    os.environ[ARGUMENTS] = shlex.join(arguments)
    sys.argv = ["advsieve run", *hydra_arguments(arguments)]
    try:
        with until_command_ends:
            # On a cluster only the first rank starts Hydra, so that a job has one folder and one run.
            if until_command_ends.enter_context(cluster()):
                run_hydra()
    except Abort as abort:
        raise abort.__cause__ or abort from None

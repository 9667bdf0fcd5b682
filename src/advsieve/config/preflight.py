"""Checking a sweep's settings before its first job, so that a mistake does not show only hours later."""

import logging
from collections.abc import Sequence

from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig, OmegaConf, open_dict

from advsieve.config.jobs import chosen_configs, plan_job
from advsieve.config.studies import SweepJob
from advsieve.errors import InputError

logger = logging.getLogger(__name__)


def fault_of(config: DictConfig, job: SweepJob, number: int, loader: ConfigLoader) -> str | None:
    composed = loader.load_sweep_config(config, job.overrides)
    choices = chosen_configs(composed.hydra)
    with open_dict(composed):
        del composed["hydra"]
    if "${hydra:" in str(OmegaConf.to_container(composed)):  # Such values exist only once the job runs.
        return None
    try:
        plan_job(composed, choices, number)
    except InputError as error:
        return str(error)
    except Exception:  # A fault in the user's own code is that job's to report, with its traceback.
        return None
    return None


def check_jobs(config: DictConfig, jobs: Sequence[SweepJob], loader: ConfigLoader) -> None:
    """Try each value once, not every combination. Warn of what fails, and refuse a sweep if all does."""
    tried: set[object] = set()
    faults: dict[str, None] = {}
    any_sound = False
    for number, job in enumerate(jobs):
        # A setting is tried with each choice that it belongs to: not every attack has an eps.
        values = {(key, value, job.varied.get(key.partition(".")[0])) for key, value in job.varied.items()}
        if any_sound and tried >= values:
            continue
        tried |= values
        if fault := fault_of(config, job, number, loader):
            faults[fault] = None
        else:
            any_sound = True
    if not any_sound:
        raise InputError("\n".join(faults))
    for fault in faults:
        logger.warning("Some jobs will fail: %s", fault)

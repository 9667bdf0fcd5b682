"""Which jobs are still without a result, given every attempt at them."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from advsieve.errors import cause
from advsieve.results.pooling import group_by
from advsieve.results.record import RECORD
from advsieve.results.settings import CHOICES, METHOD, SHORT_KEYS, family_of, is_same, setting_texts
from advsieve.tracking.descriptions import COMMAND_TAG, LONGEST, last_stage
from advsieve.tracking.store import NOT_RUN_TAG
from advsieve.tracking.views import PARENT_TAG

CONFIG_TAG = "advsieve.config"
# These say how a job is run and what it leaves. Only a finished run has its attack's method.
INCIDENTAL = {
    "workdir",
    "data_root",
    "allow_misfit",
    "export",
    "trainer",
    "scale",
    "controls",
    "record_entropy",
    METHOD,
}
PLACES = ("path", "checkpoint")
CHECKED = "attack_knew_detector"
"""A parameter that a job has only once its settings have passed their checks."""
MOST_DIFFERENCES = 6


@dataclass(frozen=True)
class Gap:
    """A job that gave the report nothing."""

    study: str
    subject: str
    outcome: str
    reason: str


def essential(settings: Mapping[str, str], *, with_places: bool) -> dict[str, str]:
    return {
        key: value
        for key, value in sorted(settings.items())
        if not {key, family_of(key)} & INCIDENTAL and (with_places or not key.endswith(PLACES))
    }


def job_tags(command: str, config: Any) -> dict[str, str]:
    """Return a job's tags: the `command` that resumes it, and a digest of its unchecked `config`.

    A job that fails its checks has few parameters. The digest matches it to a later success.
    """
    settings = json.dumps(essential(setting_texts(config), with_places=False))
    return {COMMAND_TAG: command[:LONGEST], CONFIG_TAG: hashlib.sha256(settings.encode()).hexdigest()[:16]}


def identity(run: Any) -> object:
    """Return what a run tried. Only its exact repeats have the same."""
    settings = tuple(essential(run.data.params, with_places=True).items())
    is_whole = CHECKED in run.data.params
    return run.info.experiment_id, settings, is_whole or run.data.tags.get(CONFIG_TAG, run.info.run_name)


def is_mended(failure: Any, successes: Iterable[Any]) -> bool:
    """Say whether a later command did the same job. If a path was at fault, it may have had another."""
    parameters, tags = failure.data.params, failure.data.tags
    sweep = tags.get(PARENT_TAG, failure.info.run_id)
    later = (
        run.data
        for run in successes
        if run.info.start_time >= failure.info.start_time and run.data.tags.get(PARENT_TAG) != sweep
    )
    if CHECKED not in parameters and CONFIG_TAG in tags:
        return any(run.tags.get(CONFIG_TAG) == tags[CONFIG_TAG] for run in later)
    paths = [value for key, value in parameters.items() if key.endswith(PLACES)]
    is_at_fault = NOT_RUN_TAG in tags or any(path in tags.get("error", "") for path in paths)
    tried = essential(parameters, with_places=not is_at_fault)
    # Of a job that failed its checks, version 0.1.0 kept only a name such as `attack=pgd`.
    tried = tried or dict(re.findall(r"(\S+)=(\S+)", failure.info.run_name))
    return bool(tried) and any(
        all(is_same(run.params.get(key, value), value) for key, value in tried.items()) for run in later
    )


def outcome(run: Any) -> tuple[str, str]:
    """Return how a run without a result stands, and why."""
    tags, status = run.data.tags, run.info.status
    if status == "FINISHED":
        return "unreadable", f"Its {RECORD} is missing or damaged. Run the job again."
    if status == "RUNNING":
        return "running", f"It is {tags.get('stage', 'starting')}."
    if status == "KILLED":
        return "killed", " ".join(
            filter(None, [tags.get("error"), last_stage(tags), "The same command resumes it."])
        )
    return "not run" if NOT_RUN_TAG in tags else "failed", cause(tags.get("error", "It gave no cause."))


def subjects(runs: Sequence[Any]) -> Iterator[str]:
    """Name runs of the same choices by those, by what their sweep varied, and by how else they differ."""
    settings = [essential(run.data.params, with_places=True) for run in runs]
    keys = sorted(set().union(*settings) - {*CHOICES, "effective_eps"})
    keys = [key for key in keys if len({each[key] for each in settings if key in each}) > 1]
    keys = [key for key in keys if SHORT_KEYS.get(key) not in keys]
    for run, own in zip(runs, settings, strict=True):
        words = [own[key] for key in CHOICES if key in own]
        if NOT_RUN_TAG in run.data.tags:  # All that lack the same data or weights are one case.
            words = words[:2]
        else:
            differences = [f"{key}={own[key]}" for key in keys if key in own][:MOST_DIFFERENCES]
            varied = run.info.run_name.split() if PARENT_TAG in run.data.tags else []
            words += [each for each in varied if not any(w.endswith(each) for w in words + differences)]
            words += differences
        yield ", ".join(words) or run.info.run_name


def find_gaps(failures: Sequence[Any], successes: Sequence[Any], studies: Mapping[str, str]) -> list[Gap]:
    """Return the latest of each job's `failures`, unless it has a result. `studies` are names by id."""
    done = set(map(identity, successes))
    by_study = group_by(successes, lambda run: run.info.experiment_id)
    left = [
        run
        for job, run in {identity(run): run for run in failures}.items()
        if job not in done and not is_mended(run, by_study.get(run.info.experiment_id, []))
    ]
    alike = group_by(left, lambda run: (run.info.experiment_id, *map(run.data.params.get, CHOICES)))
    return [
        Gap(studies[run.info.experiment_id], subject, *outcome(run))
        for runs in alike.values()
        for run, subject in zip(runs, subjects(runs), strict=True)
    ]

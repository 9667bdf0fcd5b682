"""From the sweeper's config and the command line to each job's overrides."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_args

from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig, OmegaConf
from pydantic import Field

from advsieve.arguments import Schema, validate
from advsieve.config.overrides import ROLES, SAME, hydra_form, listed_values, quoted
from advsieve.engine.settings import Scale
from advsieve.errors import require
from advsieve.sweeps.grids import CHOICES, Grid, Overrides, Study

MODELS = ("model", "source_model", "fit_model")
ABSENT = object()

Value = str | bool | int | float | None
WrittenGrid = dict[str, Value | dict[Scale, Value]]


class SweeperSettings(Schema):
    target: Annotated[str, Field(alias="_target_")]
    max_batch_size: int | None = None
    params: WrittenGrid | None = None
    grids: list[WrittenGrid] = Field([])
    when: dict[str, WrittenGrid] = Field({})
    paths: dict[str, str] = Field({})
    checkpoints: dict[str, dict[str, str]] = Field({})


@dataclass(frozen=True)
class SweepJob:
    """`varied` has the same keys in every job of a sweep, with an empty value where one does not apply."""

    overrides: list[str]
    varied: dict[str, str]


def read_grid(written: WrittenGrid, scale: Scale, loader: ConfigLoader) -> Grid:
    """A value may be given for each scale. Where this one has none, the key is left alone."""
    values = {
        key: each.get(scale, ABSENT) if isinstance(each, dict) else each for key, each in written.items()
    }
    lines = [
        f"{key}={'null' if value is None else value}"
        for key, value in values.items()
        if value is not ABSENT and key != "scale"
    ]
    return listed_values(lines, loader)


def read_study(config: DictConfig, sweeper: SweeperSettings, given: Grid, loader: ConfigLoader) -> Study:
    scale = config.scale
    require(scale in get_args(Scale), f"scale must be small or paper, not {scale}.")
    written = [grid for grid in sweeper.grids or [{}] if grid.get("scale", scale) == scale]
    require(written, f"This study has no grid at scale={scale}.")
    experiment = [f"experiment={name}" for name in given.get("experiment", ())[:1]]

    @cache
    def composed(*choice: str) -> DictConfig:
        return loader.load_sweep_config(config, [*experiment, *map(hydra_form, choice)])

    def has_setting(job: Overrides, key: str) -> bool:
        group, _, inner = key.partition(".")
        if not inner or group not in CHOICES:
            return True
        # Each data set chooses its own model.
        deciding = "dataset" if group == "model" and group not in job else group
        node = composed(*([f"{deciding}={job[deciding]}"] if deciding in job else []))
        section, _, name = key.rpartition(".")
        settings = OmegaConf.select(node, section)
        return isinstance(settings, DictConfig) and name in list(settings)

    return Study(
        [read_grid((sweeper.params or {}) | grid, scale, loader) for grid in written],
        {choice: read_grid(grid, scale, loader) for choice, grid in sweeper.when.items()},
        has_setting,
    )


def check_one_owner(jobs: Sequence[Overrides], given: Grid) -> None:
    """One folder is not several data sets, and one file does not fit several models."""
    for key, owners, remedy in (
        ("dataset.path", ["dataset"], "paths.DATASET=DIR"),
        ("model.checkpoint", ["dataset", "model"], "checkpoints.DATASET.MODEL=FILE"),
    ):
        require(
            key not in given or len({tuple(map(job.get, owners)) for job in jobs}) == 1,
            f"{key} would apply to every {owners[-1]} of this study. Give it as {remedy}.",
        )


def trained_alike(job: Overrides) -> Overrides:
    """A study's models are all trained as `model` is, or one name would stand for two sets of weights."""
    return {
        role + key.removeprefix("model"): value
        for role in MODELS
        for key, value in job.items()
        if job.get(role, SAME) not in (SAME, "null")
        and key.startswith(("model.training.", "model.augmentation.", "model.adversary"))
    }


def local_files(job: Overrides, sweeper: SweeperSettings, usual: Mapping[str, str]) -> Overrides:
    """Return the overrides that point a job to the user's copy of its data set and of its models."""
    dataset = job.get("dataset", usual["dataset"])
    files = {"dataset.path": sweeper.paths.get(dataset)}
    for role in MODELS:
        model = job.get(role, usual.get(role, SAME))
        files[f"{role}.checkpoint"] = sweeper.checkpoints.get(dataset, {}).get(model)
    return {key: quoted(path) for key, path in files.items() if path}


def check_names(sweeper: SweeperSettings, loader: ConfigLoader) -> None:
    """A misspelt name would otherwise go unnoticed, and a target be trained for hours."""
    models = [model for weights in sweeper.checkpoints.values() for model in weights]
    for group, names in (("dataset", [*sweeper.paths, *sweeper.checkpoints]), ("model", models)):
        known = loader.get_group_options(group)
        for name in names:
            require(name in known, f"There is no {group} named {name}. Choose from: {', '.join(known)}.")


def sweep_jobs(config: DictConfig, loader: ConfigLoader) -> list[SweepJob]:
    """Return the jobs in order. Without a study they are the product of the listed values, as in Hydra."""
    node: Any = OmegaConf.to_container(config.hydra.sweeper, resolve=True)
    sweeper: SweeperSettings = validate(SweeperSettings, node, "hydra.sweeper")
    check_names(sweeper, loader)
    given = listed_values(config.hydra.overrides.task, loader)
    require(len(given.get("scale", ())) < 2, "A sweep has one scale. Run one command for each.")
    if sweeper.grids or sweeper.params:
        study = read_study(config, sweeper, given, loader)
        jobs = [trained_alike(job) | job for job in study.jobs(given)]
        check_one_owner(jobs, given)
        named = study.axes.union(given, *study.grids)
    else:
        jobs = [dict(zip(given, values, strict=True)) for values in itertools.product(*given.values())]
        named = set(given)
    keys = dict.fromkeys(key for job in jobs for key in job if key in named)
    varied = [key for key in keys if len({job.get(key) for job in jobs}) > 1]

    @cache
    def usual_choices(dataset: str | None) -> dict[str, str]:
        choices = loader.load_sweep_config(config, [f"dataset={dataset}"]) if dataset else config
        return {key: choices.hydra.runtime.choices[key] for key in ("dataset", "model")}

    def overrides(job: Overrides) -> list[str]:
        if sweeper.paths or sweeper.checkpoints:
            job = local_files(job, sweeper, usual_choices(job.get("dataset"))) | job
        return [
            hydra_form(f"{key}={value}") if key in ROLES else f"{key}={value}" for key, value in job.items()
        ]

    return [SweepJob(overrides(job), {key.lstrip("+~"): job.get(key, "") for key in varied}) for job in jobs]

"""Hydra's overrides as users type them."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from advsieve.errors import require

ROLES = {"fit_attack": "attack", "fit_model": "model", "source_model": "model"}
SAME = "same"
"""The empty choice that leaves a role to the job's own attack or model. Hydra cannot sweep over null."""
TEXT_KEY = re.compile(r"\+*(workdir|data_root|export|study|dataset\.path|\w*model\.checkpoint)")


def hydra_form(argument: str) -> str:
    """Return `argument` as Hydra needs it: a role as a config group's package, and a path as text."""
    key, equals, value = argument.partition("=")
    if equals and key in ROLES:
        return f"{ROLES[key]}@{key}={','.join(SAME if each == 'null' else each for each in value.split(','))}"
    require(key != "workdir" or value not in ("", "null"), "workdir needs the name of a folder.")
    if value and TEXT_KEY.fullmatch(key) and not is_read_as_typed(argument):
        return f"{key}={QuotedString(value, Quote.single).with_quotes()}"
    return argument


def hydra_arguments(arguments: Sequence[str]) -> list[str]:
    """Hydra takes `-m` only before or after all overrides."""
    others = [hydra_form(each) for each in arguments if each not in ("-m", "--multirun")]
    is_sweep = len(others) < len(arguments)
    require(
        not is_sweep or not {"--cfg", "-c"} & set(others), "--cfg shows one job: leave out -m, and any lists."
    )
    return ["-m"] * is_sweep + others


def is_read_as_typed(argument: str) -> bool:
    """Hydra refuses `~`, `=`, brackets and accents in bare text, and reads `export=007` as the number 7."""
    try:
        return not isinstance(OverridesParser.create().parse_override(argument).value(), int | float | list)
    except HydraException:
        return False


def user_key(key: str) -> str:
    """Return a key as the user typed it: `fit_attack` for `attack@fit_attack`."""
    return key.lstrip("+~").rpartition("@")[2]


@dataclass(frozen=True)
class SweepJob:
    overrides: list[str]
    varied: dict[str, str]


def sweep_jobs(overrides: Sequence[str], loader: ConfigLoader) -> list[SweepJob]:
    """Return the jobs in the order in which Hydra numbers them."""
    values: dict[str, list[str]] = {}
    for override in OverridesParser.create(loader).parse_overrides(list(overrides)):
        key = override.get_key_element()
        if override.is_sweep_override():
            values[key] = (
                list(map(str, override.sweep_string_iterator())) if override.is_discrete_sweep() else []
            )
        else:
            values[key] = [override.get_value_element_as_str()]
        require(
            values[key],
            f"{override.input_line} is not a list of values. Give them with commas, or as range(start,stop).",
        )
    chosen = (dict(zip(values, choice, strict=True)) for choice in itertools.product(*values.values()))
    return [
        SweepJob(
            [f"{key}={value}" for key, value in job.items()],
            {user_key(key): value for key, value in job.items() if len(values[key]) > 1},
        )
        for job in chosen
    ]

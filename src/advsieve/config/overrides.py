"""Hydra's overrides as users type them."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from advsieve.errors import require
from advsieve.workdir import absolute

ROLES = {"fit_attack": "attack", "fit_model": "model", "source_model": "model"}
ARGUMENTS = "ADVSIEVE_RUN_ARGUMENTS"
"""The variable that holds them as typed, which launchers' workers inherit."""
SAME = "same"
"""The empty choice that leaves a role to the job's own attack or model. Hydra cannot sweep over null."""
TEXT_KEY = re.compile(
    r"\+*(workdir|data_root|export|study|dataset\.(path|classes|labels)|\w*(attack|model)\.path"
    r"|(\w*model|detector)\.checkpoint)"
)
LOCAL_FILE = re.compile(r"(paths|checkpoints)\.[^=]*")
INNER_KEY = re.compile(r"(\w*attack|detector|\w*model)\.[\w.]+")


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def needs_quotes(key: str, value: str) -> bool:
    """Say whether `value` is a path that Hydra would refuse, or read as something else."""
    is_text, exists = TEXT_KEY.fullmatch(key), os.path.lexists(absolute(value))
    if key == "dataset.classes" and not exists and re.fullmatch(r"\[.*\]|\d+", value):
        return False
    if (
        exists
        and (is_text or "." in key)
        and re.search(r"[,/.]", value)
        and not re.fullmatch(r"[\d./]+", value)
    ):
        return True  # Whatever its commas, one file is not a list of values.
    return bool(is_text) and not is_read_as_typed(f"{key}={value}")


def hydra_form(argument: str) -> str:
    """Return `argument` as Hydra needs it: a role as a config group's package, and a path as text."""
    key, equals, value = argument.partition("=")
    if equals and key in ROLES:
        return f"{ROLES[key]}@{key}={','.join(SAME if each == 'null' else each for each in value.split(','))}"
    require(key != "workdir" or value not in ("", "null"), "workdir needs the name of a folder.")
    if value and not LOCAL_FILE.fullmatch(key) and needs_quotes(key, value):
        return f"{key}={quoted(value)}"
    if key == "dataset.classes" and re.fullmatch(r"\[[^'\"]*\]", value):
        return f"{key}=[{','.join(quoted(name.strip()) for name in value[1:-1].split(','))}]"
    if equals and LOCAL_FILE.fullmatch(key):
        require(
            key.count(".") == (1 if key.startswith("paths") else 2) and value,
            f"Cannot read `{argument}`. Write paths.DATASET=DIR or checkpoints.DATASET.MODEL=FILE.",
        )
        return f"++hydra.sweeper.{key}={quoted(value)}"
    return argument


def left_to_jobs(argument: str) -> str:
    """Hydra tries a single value on the default choices, which may lack a setting that a study's have."""
    key, equals, value = argument.partition("=")
    if equals and INNER_KEY.fullmatch(key):
        with suppress(HydraException):
            if not OverridesParser.create().parse_override(argument).is_sweep_override():
                return f"{key}=choice({value})"
    return argument


def hydra_arguments(arguments: Sequence[str]) -> list[str]:
    """Hydra takes `-m` only before or after all overrides."""
    others = [hydra_form(each) for each in arguments if each not in ("-m", "--multirun")]
    is_sweep = len(others) < len(arguments)
    require(
        not is_sweep or not {"--cfg", "-c"} & set(others), "--cfg shows one job: leave out -m, and any lists."
    )
    keys = [user_key(each.partition("=")[0]) for each in arguments]
    is_study = "experiment" in keys
    require(is_study or "scale" not in keys, "scale sizes a study. Choose one with experiment=NAME.")
    require(
        is_sweep or is_study or not any(map(LOCAL_FILE.fullmatch, keys)),
        "paths and checkpoints are for sweeps. Give one job dataset.path=DIR or model.checkpoint=FILE.",
    )
    if not is_sweep:
        return others
    return ["-m", *(map(left_to_jobs, others) if is_study else others)]


def is_read_as_typed(argument: str) -> bool:
    """Hydra refuses `~`, `=`, brackets and accents in bare text, and reads `export=007` as the number 7."""
    try:
        return not isinstance(OverridesParser.create().parse_override(argument).value(), int | float | list)
    except HydraException:
        return False


def user_key(key: str) -> str:
    """Return a key as the user typed it: `fit_attack` for `attack@fit_attack`."""
    return key.lstrip("+~").rpartition("@")[2]


def listed_values(overrides: Sequence[str], loader: ConfigLoader) -> dict[str, list[str]]:
    """Return each key's values as Hydra reads them, with a role under its own name."""
    values: dict[str, list[str]] = {}
    for override in OverridesParser.create(loader).parse_overrides(list(overrides)):
        key = override.get_key_element()
        key = user_key(key) if user_key(key) in ROLES else key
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
    return values

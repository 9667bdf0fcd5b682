"""Hydra's overrides as users type them."""

import itertools
import re
from collections.abc import Sequence

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from advsieve.errors import require

ROLES = {"fit_attack": "attack", "fit_model": "model", "source_model": "model"}
TEXT_KEY = re.compile(r"\+*(workdir|data_root|export|study|dataset\.path|\w*model\.checkpoint)")


def hydra_form(argument: str) -> str:
    """Return `argument` as Hydra needs it: a role as a config group's package, and a path as text."""
    key, equals, value = argument.partition("=")
    if equals and key in ROLES:
        return f"{ROLES[key]}@{key}={value}"
    if value and TEXT_KEY.fullmatch(key) and not is_read_as_typed(argument):
        return f"{key}={QuotedString(value, Quote.single).with_quotes()}"
    return argument


def is_read_as_typed(argument: str) -> bool:
    """Hydra refuses `~`, `=`, brackets and accents in bare text, and reads `export=007` as the number 7."""
    try:
        return not isinstance(OverridesParser.create().parse_override(argument).value(), int | float | list)
    except HydraException:
        return False


def user_key(key: str) -> str:
    """Return a key as the user typed it: `fit_attack` for `attack@fit_attack`."""
    return key.lstrip("+~").rpartition("@")[2]


def sweep_jobs(overrides: Sequence[str], loader: ConfigLoader) -> list[dict[str, str]]:
    """Return the settings that differ for each job, in the order in which Hydra numbers the jobs."""
    values: dict[str, list[str]] = {}
    for override in OverridesParser.create(loader).parse_overrides(list(overrides)):
        is_sweep = override.is_sweep_override()
        require(
            not is_sweep or override.is_discrete_sweep(),
            f"{override.input_line} is not a list of values. Give them with commas, or as range(start,stop).",
        )
        values[override.get_key_element()] = (
            list(map(str, override.sweep_string_iterator())) if is_sweep else [""]
        )
        require(values[override.get_key_element()], f"{override.input_line} has no values.")
    varied = {user_key(key): choices for key, choices in values.items() if len(choices) > 1}
    return [dict(zip(varied, choice, strict=True)) for choice in itertools.product(*varied.values())]

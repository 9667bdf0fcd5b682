"""Checks of plain settings, for objects that are built without a config."""

import math
from numbers import Integral, Real

from advsieve.errors import require


def is_number(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def check_count(name: str, value: int, least: int = 1) -> None:
    require(
        is_number(value, Integral) and value >= least,
        f"{name} must be a whole number of at least {least}, not {value!r}.",
    )


def check_positive(name: str, value: float) -> None:
    require(
        is_number(value, Real) and 0 < value < math.inf,
        f"{name} must be a finite number above 0, not {value!r}.",
    )


def check_not_negative(name: str, value: float) -> None:
    require(
        is_number(value, Real) and 0 <= value < math.inf,
        f"{name} must be a finite number of at least 0, not {value!r}.",
    )


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    require(value in choices, f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")

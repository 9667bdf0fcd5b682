"""Default settings, which stand in Python alone: in a signature, or in `for_data` if the data decides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic_core import to_jsonable_python

from advsieve.arguments import schema_of

AUTO, NEEDED = "auto", "???"
HANDED_DOWN = ("seed", "pixels", "channels", "size", "classes")
"""The job gives these to whatever takes them."""


@dataclass(frozen=True)
class DataInfo:
    """What a default may depend on: the data set's `name`, the model's input, and the usual budget `eps`."""

    name: str = "folder"
    channels: int = 3
    size: int = 32
    classes: int = 10
    eps: float = 8 / 255


class Configurable:
    """An attack or a detector. It remembers its constructor's arguments, so that a job can add the rest."""

    given_arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        instance = super().__new__(cls)
        object.__setattr__(instance, "given_arguments", (arguments, named))
        return instance

    @classmethod
    def for_data(cls, data: DataInfo) -> dict[str, Any]:
        """Return the defaults that depend on `data`, under fixed keys.

        A nested one may be partial. One that also depends on the given settings is a function of them.
        """
        return {}


def data_defaults(factory: Callable[..., Any], data: DataInfo) -> dict[str, Any]:
    is_configurable = isinstance(factory, type) and issubclass(factory, Configurable)
    return factory.for_data(data) if is_configurable else {}  # type: ignore[attr-defined]


def default_settings(factory: Callable[..., Any]) -> dict[str, Any]:
    """Return a signature as a config, with `auto` where the data decides and `???` for no default."""
    settings = {
        str(field.alias): NEEDED if field.is_required() else to_jsonable_python(field.default)
        for field in schema_of(factory).model_fields.values()
        if field.alias not in HANDED_DOWN
    }
    return dict(marked_auto(settings, data_defaults(factory, DataInfo())))


def marked_auto(default: Any, decided: Any) -> Any:
    if not (isinstance(default, Mapping) and isinstance(decided, Mapping)):
        return AUTO
    return {
        key: marked_auto(value, decided[key]) if key in decided else value for key, value in default.items()
    }


def filled_in(value: Any, decided: Any) -> Any:
    if isinstance(value, Mapping) and isinstance(decided, Mapping):
        return {key: filled_in(each, decided[key]) if key in decided else each for key, each in value.items()}
    return decided if isinstance(value, str) and value == AUTO else value


def with_data_defaults(
    factory: Callable[..., Any], given: Mapping[str, Any], data: DataInfo
) -> dict[str, Any]:
    """Return `given`, with what the data decides wherever that is left out or is `auto`."""
    decided = {
        name: value(given) if callable(value) else value
        for name, value in data_defaults(factory, data).items()
    }
    left_open = (
        {name: value for name, value in default_settings(factory).items() if name in decided}
        if decided
        else {}
    )
    return dict(filled_in(left_open | dict(given), decided))

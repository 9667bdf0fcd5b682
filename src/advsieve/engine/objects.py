"""From a config, or from an attack or detector that a Python caller built, to the spec that a plan holds."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from advsieve.arguments import is_own, parameters_of
from advsieve.attacks import Attack
from advsieve.cache.code import digest_of
from advsieve.defaults import Configurable, DataInfo, with_data_defaults
from advsieve.engine.settings import OBJECT, Node
from advsieve.errors import require
from advsieve.spec import GivenObject, ObjectSpec


def full_name(kind: type) -> str:
    module = ".".join(kind.__module__.split(".")[:2]) if is_own(kind) else kind.__module__
    return f"{module}.{kind.__qualname__}"


def arguments_of(instance: Configurable) -> dict[str, Any]:
    """Return by name what `instance` was built with."""
    positional, named = instance.given_arguments
    return dict(zip(parameters_of(type(instance)), positional, strict=False)) | named


def as_json(value: Any) -> Any:
    if isinstance(value, Configurable):
        return {"_target_": full_name(type(value))} | as_json(arguments_of(value))
    if isinstance(value, Mapping):
        return {str(key): as_json(inner) for key, inner in value.items()}
    try:
        return to_jsonable_python(value)
    except (PydanticSerializationError, UnicodeDecodeError):
        return f"{type(value).__name__} {digest_of(value)[:8]}"


def check_unchanged(section: str, instance: Configurable, arguments: Mapping[str, Any]) -> None:
    """Building it again would undo an attribute that was set afterwards."""
    fresh = vars(type(instance)(**arguments))
    for name, value in vars(instance).items():
        require(
            name == "training" or not isinstance(value, int | float | str) or fresh.get(name) == value,
            f"The {section}'s {name} was changed after it was built, and a job builds it again for its data. "
            f"Pass the setting to {type(instance).__name__}().",
        )


def copy_with(instance: Configurable, settings: Node) -> Configurable:
    copied = copy.deepcopy(instance)
    vars(copied).update(settings)
    return copied


def spec_of_object(section: str, node: Node, data: DataInfo, offered: Node) -> ObjectSpec:
    """Ours are built again with what the caller left to the data. A user's is copied: it may have state."""
    instance, changes = node[OBJECT], {key: node[key] for key in node.keys() - {OBJECT, "_target_"}}
    kind: Any = type(instance)
    given = arguments_of(instance)
    require(
        "pixels" not in offered or given.get("pixels", offered["pixels"]) == offered["pixels"],
        f"The {section} has pixels={given.get('pixels')}. Set pixels for the whole job instead.",
    )
    if not is_own(kind):
        handed = (
            {key: offered[key] for key in offered.keys() - given.keys()}
            if isinstance(instance, Attack)
            else {}
        )
        make = partial(copy_with, instance, handed | changes)
        return GivenObject(
            full_name(kind), as_json(given | handed | changes), kind, make, digest_of(instance)
        )
    check_unchanged(section, instance, given)
    arguments = {name: value for name, value in offered.items() if name in parameters_of(kind)}
    arguments |= with_data_defaults(kind, given, data) | changes
    settings = ObjectSpec.checked(section, {"_target_": full_name(kind), **as_json(arguments)}).settings
    digest = digest_of((kind, sorted(arguments.items())))
    return GivenObject(full_name(kind), settings, kind, partial(kind, **arguments), digest)


def specify(section: str, node: Node, data: DataInfo, **offered: Any) -> ObjectSpec:
    """Return the spec of an attack or a detector. Each of `offered` is added where it is left out."""
    if OBJECT in node:
        return spec_of_object(section, node, data, offered)
    return ObjectSpec.checked(section, node, **offered)

"""From a config, or from an attack or detector that a Python caller built, to the spec that a plan holds."""

import copy
import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from advsieve.arguments import is_own, parameters_of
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


def spec_of_object(section: str, node: Node, data: DataInfo, offered: Node) -> ObjectSpec:
    """The object is copied, or built again with what its caller left to the data."""
    instance, changes = node[OBJECT], {key: node[key] for key in node.keys() - {OBJECT, "_target_"}}
    kind: Any = type(instance)
    given = arguments_of(instance)
    parameters = parameters_of(kind)
    require(
        given.get("pixels", offered.get("pixels")) == offered.get("pixels") or "pixels" not in offered,
        f"The {section} has pixels={given.get('pixels')}. Set pixels for the whole job instead.",
    )
    added = {name: value for name, value in offered.items() if name in parameters}
    arguments = added | with_data_defaults(kind, given, data) | changes
    usual = {
        name: each.default for name, each in parameters.items() if each.default is not inspect.Parameter.empty
    }
    if (
        is_own(kind)
        or changes
        or any(arguments[name] != usual.get(name) for name in arguments.keys() - given.keys())
    ):
        check_unchanged(section, instance, given)
        make, digest = partial(kind, **arguments), digest_of((kind, sorted(arguments.items())))
    else:
        make, digest = partial(copy.deepcopy, instance), digest_of(instance)
    settings = as_json(arguments)
    if is_own(kind):
        settings = ObjectSpec.checked(section, {"_target_": full_name(kind), **settings}).settings
    return GivenObject(full_name(kind), settings, kind, make, digest)


def specify(section: str, node: Node, data: DataInfo, **offered: Any) -> ObjectSpec:
    """Return the spec of an attack or a detector. Each of `offered` is added where it is left out."""
    if OBJECT in node:
        return spec_of_object(section, node, data, offered)
    return ObjectSpec.checked(section, node, **offered)

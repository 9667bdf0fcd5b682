"""A recipe for an object, as configs and bundles give it: a `_target_` and its settings."""

import hashlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic_core import to_jsonable_python

from advsieve.errors import InputError


@dataclass(frozen=True)
class ObjectSpec:
    """Plain JSON data. The typed signature of `target` is the schema that `settings` must meet."""

    target: str
    settings: dict[str, Any]

    @classmethod
    def checked(cls, section: str, node: Mapping[str, Any], **offered: Any) -> Self:
        """Check a config node. Each of `offered` is added where the target takes it and the node lacks it."""
        settings = dict(node)
        target = settings.pop("_target_", None)
        if not isinstance(target, str):
            raise InputError(f"The config for {section} needs a _target_: the class to build.")
        factory = resolve(target)
        accepted = inspect.signature(factory).parameters
        settings = {name: value for name, value in offered.items() if name in accepted} | settings
        arguments = validate(schema_of(factory), settings, section)
        # Our defaults are spelled out, so that a stored spec outlives a change of default.
        complete = target.startswith("advsieve.")
        return cls(target, arguments.model_dump(mode="json", by_alias=True, exclude_unset=not complete))

    def build(self) -> Any:
        factory = resolve(self.target)
        arguments = validate(schema_of(factory), self.settings, self.target)
        given = {name.removeprefix("setting_"): value for name, value in arguments}
        return factory(**{name: given[name] for name in self.settings})

    def classes(self) -> list[str]:
        """Return every `_target_` that building may import, those among the settings included."""
        return [self.target, *nested_targets(self.settings)]

    def identity(self) -> dict[str, Any]:
        """Return all that decides the built object's behaviour, for cache keys."""
        factories = list(map(resolve, self.classes()))
        return {
            "target": self.target,
            "settings": to_jsonable_python(self.settings),
            "version": sum(getattr(factory, "version", 1) for factory in factories),
            "source": list(map(foreign_source_digest, factories)),
        }


def nested_targets(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        own = [str(value["_target_"])] if "_target_" in value else []
        return own + nested_targets(list(value.values()))
    return [name for inner in value for name in nested_targets(inner)] if isinstance(value, list) else []


def resolve(target: str) -> Callable[..., Any]:
    try:
        factory: Callable[..., Any] = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {target}: {error}. Check the name, and that its package is installed."
        ) from error
    return factory


@cache
def schema_of(factory: Callable[..., Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    open_ended = False
    declared = getattr(factory, "__dataclass_fields__", {}).items()
    # The signature of a dataclass shows only a placeholder for these.
    made_anew = {name: each.default_factory for name, each in declared if each.default_factory is not MISSING}
    for name, parameter in inspect.signature(factory, eval_str=True).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            open_ended = True
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            kind = Any if parameter.annotation is parameter.empty else parameter.annotation
            default = ... if parameter.default is parameter.empty else parameter.default
            default = made_anew[name]() if name in made_anew else default
            # The prefix keeps names such as `copy` or `json` clear of pydantic's own.
            fields[f"setting_{name}"] = (kind, Field(default, alias=name))
    config = ConfigDict(extra="allow" if open_ended else "forbid", arbitrary_types_allowed=True)
    return create_model("Settings", __config__=config, **fields)


def validate(schema: Any, values: Mapping[str, Any], section: str) -> Any:
    """Return `values` as an instance of the pydantic model `schema`, or name each setting at fault."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        faults: dict[str, list[str]] = {}
        for fault in error.errors():
            key = ".".join(filter(None, [section, *key_path(values, fault["loc"], fault["type"])]))
            if fault["type"] == "missing":
                faults[key] = ["a value is needed"]
            elif fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
                faults[key] = ["there is no such setting; `--cfg job` lists them"]
            else:
                shown = key if isinstance(fault["input"], dict) else f"{key}={fault['input']}"
                faults.setdefault(shown, []).append(fault["msg"].removeprefix("Value error, ").rstrip("."))
        lines = [f"{key}: {', or '.join(reasons)}." for key, reasons in faults.items()]
        raise InputError("\n".join(lines)) from error


def key_path(values: Any, location: tuple[int | str, ...], fault_type: str) -> list[str]:
    """Return the steps of `location` that are config keys: pydantic adds the members of a union."""
    path = []
    for step in location:
        if isinstance(values, Mapping) and (step in values or fault_type == "missing"):
            path.append(str(step))
            values = values.get(step)
    return path


@cache
def foreign_source_digest(factory: Callable[..., Any]) -> str:
    """Hash the files that define a user's class and its bases, so that editing them misses the cache."""
    digest = hashlib.sha256()
    for definition in getattr(factory, "__mro__", [inspect.unwrap(factory)]):
        if definition.__module__.partition(".")[0] not in ("advsieve", "torch", "abc", "builtins", "typing"):
            digest.update(Path(inspect.getfile(definition)).read_bytes())
    return digest.hexdigest()

"""How to build an object, as configs and bundles give it: a `_target_` and its settings."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from advsieve.arguments import checked_arguments, parameters_of, schema_of, validate
from advsieve.errors import InputError, require


@dataclass(frozen=True)
class ObjectSpec:
    """Plain JSON data. The typed signature of `target` is the schema that `settings` must meet."""

    target: str
    settings: dict[str, Any]

    @classmethod
    def checked(cls, section: str, node: Mapping[str, Any], **offered: Any) -> Self:
        """Check a config node. Each of `offered` is added where the target takes it and the node lacks it."""
        settings = dict(node)
        factory = factory_of(section, settings)
        target = settings.pop("_target_")
        accepted = parameters_of(factory)
        settings = {name: value for name, value in offered.items() if name in accepted} | settings
        arguments = validate(schema_of(factory), settings, section)
        # Our defaults are spelled out, so that a stored spec outlives a change of default.
        complete = target.startswith("advsieve.")
        return cls(target, arguments.model_dump(mode="json", by_alias=True, exclude_unset=not complete))

    def build(self) -> Any:
        factory = resolve(self.target)
        return factory(**checked_arguments(factory, self.settings, self.target))

    def classes(self) -> list[str]:
        """Return every `_target_` that building may import, those among the settings included."""
        return [self.target, *nested_targets(self.settings)]

    def factories(self) -> list[Callable[..., Any]]:
        return list(map(resolve, self.classes()))


@dataclass(frozen=True)
class GivenObject(ObjectSpec):
    """An object from a Python caller. `make` gives a new copy, and `digest` stands for all of it."""

    kind: type = field(compare=False)
    make: Callable[[], Any] = field(compare=False)
    digest: str

    def build(self) -> Any:
        return self.make()

    def factories(self) -> list[Callable[..., Any]]:
        return [self.kind]


def nested_targets(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        own = [str(value["_target_"])] if "_target_" in value else []
        return own + nested_targets(list(value.values()))
    return [name for inner in value for name in nested_targets(inner)] if isinstance(value, list) else []


def factory_of(section: str, node: Mapping[str, Any]) -> Callable[..., Any]:
    """Return the class or function that the config of `section` names."""
    target = node.get("_target_")
    require(isinstance(target, str), f"The config for {section} needs a _target_: the class to build.")
    return resolve(str(target))


def resolve(target: str) -> Callable[..., Any]:
    try:
        factory: Callable[..., Any] = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {target}: {error}. Check the name, and that its package is installed."
        ) from error
    require(callable(factory), f"{target} is not a class or a function. Name one, as module.Class.")
    return factory

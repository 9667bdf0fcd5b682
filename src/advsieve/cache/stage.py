"""A piece of work whose result is cached, and the key that it is cached under."""

import json
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar, Literal

from advsieve.cache.code import code_digest
from advsieve.cache.entries import FORMAT, Draft, checksum, known_checksum, signature
from advsieve.rank import Rank
from advsieve.spec import GivenObject, ObjectSpec
from advsieve.workdir import absolute

UNKEYED = {"keyed": False}
"""The metadata of a field that cannot change the result."""

Placement = Literal["coordinator", "ranks", "training"]


def code_of(spec: ObjectSpec) -> str:
    return checksum("".join(map(code_digest, spec.factories())).encode())


def spec_identity(spec: ObjectSpec) -> dict[str, Any]:
    """A file that a user's settings name counts by its content, as their code may read it."""
    named = () if spec.target.startswith("advsieve.") else spec.settings.values()
    paths = [absolute(value) for value in named if isinstance(value, str) and os.path.isfile(absolute(value))]  # noqa: PTH113
    return {
        "settings": spec.settings,
        "code": spec.digest if isinstance(spec, GivenObject) else code_of(spec),
        "files": [known_checksum(path, signature(path)) for path in paths],
    }


def identity(value: Any) -> Any:
    """Reduce what JSON cannot hold. Every field counts unless it says otherwise, so none is forgotten."""
    if hasattr(value, "identity"):
        return value.identity()
    if isinstance(value, ObjectSpec):
        return spec_identity(value)
    if is_dataclass(value):
        keyed = {
            each.name: getattr(value, each.name) for each in fields(value) if each.metadata.get("keyed", True)
        }
        # An unkeyed field's value does not count, but its methods run all the same.
        kinds: list[Any] = [type(each) for each in (value, *vars(value).values()) if is_dataclass(each)]
        return keyed | {"code": list(map(code_digest, kinds))}
    raise TypeError(f"A {type(value).__name__} cannot be part of a cache key.")


def key_of(value: Any) -> str:
    described = [FORMAT, type(value).__name__, value]
    return checksum(json.dumps(described, default=identity, sort_keys=True).encode())


@dataclass(frozen=True)
class Stage(ABC):
    """Its fields and the code that it reaches make its key. It is pickled to reach the ranks."""

    kind: ClassVar[str]
    """The cache's folder for it."""

    @property
    def placement(self) -> Placement:
        return "coordinator"

    @abstractmethod
    def outputs(self) -> list[str]:
        """Return the files that make it finished. Any others that it writes only help it to resume."""

    @abstractmethod
    def run(self, draft: Draft, rank: Rank) -> None:
        """Write this rank's share of what `draft` still lacks."""

    def confirm(self) -> None:  # noqa: B027
        """Raise if the user's files changed while the stage read them."""

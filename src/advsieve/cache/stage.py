"""A piece of work whose result is cached, and the key that it is cached under."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar, Literal

from advsieve.cache.entries import FORMAT, Draft, checksum
from advsieve.rank import Rank

UNKEYED = {"keyed": False}
"""The metadata of a field that cannot change the result."""

Placement = Literal["coordinator", "ranks", "training"]


def identity(value: Any) -> Any:
    """Reduce what JSON cannot hold. Every field counts unless it says otherwise, so none is forgotten."""
    if hasattr(value, "identity"):
        return value.identity()
    if is_dataclass(value):
        keyed = (field.name for field in fields(value) if field.metadata.get("keyed", True))
        return {name: getattr(value, name) for name in keyed}
    raise TypeError(f"A {type(value).__name__} cannot be part of a cache key.")


def key_of(value: Any) -> str:
    described = [FORMAT, type(value).__name__, getattr(value, "version", 1), value]
    return checksum(json.dumps(described, default=identity, sort_keys=True).encode())


@dataclass(frozen=True)
class Stage(ABC):
    """Its fields are all that it reads. It is pickled to reach the ranks."""

    kind: ClassVar[str]
    """The cache's folder for it."""
    version: ClassVar[int] = 1
    """Raised whenever the same fields come to give another result."""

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

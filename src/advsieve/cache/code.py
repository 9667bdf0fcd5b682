"""A digest of the code that a class or function can reach, so that cache keys follow its edits.

It walks the objects in memory, so it sees what really runs, a notebook's classes too. Comments, docstrings
and other definitions in the same file do not count. A library counts by its version.
"""

import dis
import hashlib
import importlib.metadata
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from advsieve.arguments import is_own

NUMERIC_LIBRARIES = {
    "PIL": "pillow",
    "cv2": "opencv-python-headless",
    "numba": "numba",
    "numpy": "numpy",
    "pytorch_lightning": "pytorch-lightning",
    "pywt": "pywavelets",
    "scipy": "scipy",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "timm": "timm",
    "torch": "torch",
    "torchattacks": "torchattacks",
    "torchvision": "torchvision",
    "transformers": "transformers",
}
"""Of the libraries that advsieve itself uses, only these can change a result."""
LOOKUPS = {"getattr", "globals", "vars", "eval"}
PLAIN = (type(None), int, float, complex, str, bytes, range, Path, re.Pattern, torch.dtype, torch.device)

distributions = cache(importlib.metadata.packages_distributions)


@cache
def is_library(package: str) -> bool:
    if package == "advsieve":
        return False
    if package in sys.stdlib_module_names or package in NUMERIC_LIBRARIES:
        return True
    with suppress(ImportError, ValueError):  # Such as `__main__`.
        if spec := importlib.util.find_spec(package):
            places = [spec.origin or "", *(spec.submodule_search_locations or ())]
            return any({"site-packages", "dist-packages"} & set(Path(place).parts) for place in places)
    return False


@cache
def release_of(package: str, *, by_user: bool) -> str:
    with suppress(importlib.metadata.PackageNotFoundError):
        if package in NUMERIC_LIBRARIES:
            return importlib.metadata.version(NUMERIC_LIBRARIES[package])
        if by_user and package not in sys.stdlib_module_names:
            # The list of its files' hashes, as users install their own packages again under one version.
            found = map(importlib.metadata.distribution, distributions().get(package, ()))
            return "".join(each.read_text("RECORD") or each.version for each in found)
    return ""


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def instructions(code: CodeType) -> list[tuple[int, object]]:
    """Return each step with its constant in place of that constant's number, which a docstring shifts."""
    steps, high = list[tuple[int, object]](), 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        value: object = code.co_consts[high | low] if operation in dis.hasconst else high | low
        high = (high | low) << 8 if operation == dis.EXTENDED_ARG else 0
        if operation and not isinstance(value, CodeType):
            steps.append((operation, sorted(value, key=ascii) if isinstance(value, frozenset) else value))
    return steps


def parts_of(value: Any) -> object:
    """Return what a library's object is made of, as pickling would take it apart."""
    try:
        parts = value.__reduce_ex__(2)
    except Exception:  # Such as a lock or an open file. Objects refuse in many ways.
        return re.sub("0x[0-9a-f]+", "", repr(value))
    return (
        parts
        if isinstance(parts, str)
        else [list(each) if isinstance(each, Iterator) else each for each in parts]
    )


def global_names(whole: CodeType) -> list[str]:
    steps = (step for code in nested_code(whole) for step in dis.get_instructions(code))
    return sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})


def imported_by(code: CodeType, package: str | None) -> Iterator[str]:
    """Yield what the import statements in `code` name. A name after `from x import` may be no module."""
    if {"import_module", "__import__"} & set(code.co_names):
        yield from (
            each for each in code.co_consts if isinstance(each, str) and re.fullmatch(r"\w[\w.]*", each)
        )
    if dis.opmap["IMPORT_NAME"] not in code.co_code[::2]:
        return
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError):
                module = importlib.util.resolve_name("." * level.argval + step.argval, package)
                yield from (module, *(f"{module}.{member}" for member in members.argval or ()))


def source_of(module: str) -> Path | None:
    """Find a module's file without running it, or any package above it."""
    package, *inner = module.split(".")
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        return Path(spec.origin) if spec and spec.origin and not inner else None
    places = (Path(folder, *inner) for folder in spec.submodule_search_locations)
    files = (file for place in places for file in (place / "__init__.py", place.with_suffix(".py")))
    return next(filter(Path.is_file, files), None)


class Walk:
    """Feeds a hash with all that can be reached from the values that it is given."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256(f"{sys.version_info[:2]} {torch.__version__}".encode())
        self.visited: dict[int, tuple[int, object]] = {}
        self.sources: set[str] = set()

    def note(self, *parts: object) -> None:
        self.hash.update(ascii(parts).encode())

    def add(self, value: Any, by_user: bool) -> None:
        if isinstance(value, PLAIN):
            self.note(value)
        elif type(value) is tuple:
            self.add_all(value, by_user)
        elif id(value) in self.visited:
            self.note("again", self.visited[id(value)][0])
        else:
            self.visited[id(value)] = len(self.visited), value  # Held, so that its id is not used again.
            self.add_new(value, by_user)

    def add_all(self, values: Iterable[Any], by_user: bool) -> None:
        for value in values:
            self.add(value, by_user)
        self.note("end")

    def add_library(self, module: str | None, by_user: bool) -> bool:
        """Note the release behind `module`, and return True, if that is a library's."""
        package = (module or "__main__").partition(".")[0]
        if is_library(package):
            self.note(module, release_of(package, by_user=by_user))
        return is_library(package)

    def add_new(self, value: Any, by_user: bool) -> None:
        if isinstance(value, tuple | list | set | dict):  # A subclass has methods and attributes too.
            self.add_all((type(value), getattr(value, "__dict__", None) or None), by_user)
        match value:
            case FunctionType():
                self.add_function(value, by_user)
            case type():
                self.add_class(value, by_user)
            case ModuleType():
                self.add_module(value, None, by_user)
            case Tensor():
                self.note(value.dtype, value.shape)
                dense = value.dequantize() if value.is_quantized else value.to_dense()
                self.hash.update(dense.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
            case np.ndarray() if not value.dtype.hasobject:
                self.note(value.dtype, value.shape)
                self.hash.update(value.tobytes())
            case list() | tuple():
                self.add_all(value, by_user)
            case set() | frozenset():
                self.add_all(sorted(value, key=ascii), by_user)
            case dict():
                self.add_all(list(value.items()), by_user)
            case MethodType():
                self.add_all((value.__func__, value.__self__), by_user)
            case partial():
                self.add_all((value.func, value.args, value.keywords), by_user)
            case property():
                self.add(value.fget, by_user)
            case cached_property():
                self.add(value.func, by_user)
            case _:
                self.add_instance(value, by_user)

    def add_instance(self, value: Any, by_user: bool) -> None:
        kind, attributes = type(value), getattr(value, "__dict__", {})
        self.add(kind, by_user)
        if isinstance(value, staticmethod | classmethod):
            self.add(value.__func__, by_user)
        elif "__wrapped__" in attributes:  # A decorator's object, as of `cache` or Numba.
            self.add(attributes["__wrapped__"], by_user)
        elif isinstance(value, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            self.note(str(getattr(value, "inlined_graph", "")))
            self.add(value.state_dict() if isinstance(value, nn.Module) else None, by_user)
        elif isinstance(value, nn.Module) or (
            attributes and not is_library(kind.__module__.partition(".")[0])
        ):
            self.add(attributes, by_user)
        elif by_user:
            self.add(parts_of(value), by_user)
        else:
            self.note(getattr(value, "__name__", None))

    def add_class(self, kind: type, by_user: bool) -> None:
        self.note(kind.__qualname__)
        if not self.add_library(kind.__module__, by_user):
            members = {
                name: member
                for name, member in vars(kind).items()
                if isinstance(member, FunctionType | staticmethod | classmethod)
                or not name.startswith(("__", "_abc_"))
            }
            fields = vars(kind).get("__pydantic_fields__", {}).values()
            defaults = [(each.default, each.default_factory) for each in fields]
            self.add_all((kind.__bases__, members, defaults), not is_own(kind))

    def add_function(self, function: FunctionType, by_user: bool) -> None:
        scope = function.__globals__
        if self.add_library(scope.get("__name__"), by_user):
            self.note(function.__qualname__)
            self.add_all(
                (vars(function).get("__wrapped__"), dict(vars(function).get("registry", {}))), by_user
            )
            return
        by_user = not is_own(function)
        names = self.add_code(function.__code__, scope.get("__package__"), by_user)
        self.add_all((function.__defaults__, function.__kwdefaults__), by_user)
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # It is not filled yet.
                self.add(cell.cell_contents, by_user)
        # In a notebook an attribute often shares its name with a global that has nothing to do with it.
        self.add_members(scope, global_names(function.__code__) if by_user else names, names, by_user)

    def add_code(self, whole: CodeType, package: str | None, by_user: bool) -> list[str]:
        """Return the names that the code uses."""
        for code in nested_code(whole):
            self.note(instructions(code), code.co_names, code.co_varnames)
            for module in imported_by(code, package):
                self.add_source(module, by_user)
        return sorted({name for code in nested_code(whole) for name in code.co_names})

    def add_source(self, module: str, by_user: bool) -> None:
        """A module that a function imports counts as a whole, from its file, as it may be slow to import."""
        if module not in self.sources and not self.add_library(module, by_user):
            self.sources.add(module)
            if (path := source_of(module)) and path.suffix == ".py":
                package = module if path.stem == "__init__" else module.rpartition(".")[0]
                self.add_code(compile(path.read_bytes(), path, "exec", optimize=2), package, by_user)

    def add_members(
        self, scope: Mapping[str, Any], members: list[str], names: list[str], by_user: bool
    ) -> None:
        """Add those of `members` that `scope` has. Of a module among them, what goes by `names` counts."""
        for name in members:
            value = scope.get(name)
            # advsieve's constants are in capitals. Its other containers hold a process's passing state.
            is_state = not by_user and not name.isupper() and isinstance(value, list | set | dict)
            if isinstance(value, ModuleType):
                self.add_module(value, None if by_user and LOOKUPS & set(names) else names, by_user)
            elif name in scope and not is_state and not name.startswith("__"):
                self.note(name)
                self.add(value, by_user)
        if by_user and {"globals", "eval"} & set(members):
            self.add_members(scope, sorted(scope.keys() - LOOKUPS), names, by_user)

    def add_module(self, module: ModuleType, used: list[str] | None, by_user: bool) -> None:
        """Add the members that go by the `used` names, or all of them where code may look any up."""
        scope, mark = vars(module), f"{module.__name__} {used}"
        if not self.add_library(module.__name__, by_user) and mark not in self.sources:
            self.sources.add(mark)
            members = [name for name in used or () if name in scope] or sorted(scope.keys() - LOOKUPS)
            self.add_members(scope, members, used or [], by_user)


def digest_of(value: Any) -> str:
    """Return a digest of any object: its content, and the code that it can reach."""
    walk = Walk()
    walk.add(value, by_user=True)
    return walk.hash.hexdigest()


code_digest = cache(digest_of)
"""For classes and functions. Each is walked once, before it runs, so a counter of its own does not count."""

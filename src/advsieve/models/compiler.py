"""Importing timm without torch's compiler, which takes longer to import than all the rest of it.

Two lines would bring it in: torchvision imports one of its helpers, and timm marks some methods as not to be
compiled. Each gets a stand-in that imports the compiler if it is ever called.
"""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import ModuleType
from typing import Any

import torch

HELPERS = "torch._dynamo.utils"


class LateHelpers(ModuleType):
    """Stands for `HELPERS`. Asked for anything but torchvision's helper, it makes way for the real one."""

    def is_compile_supported(self, device_type: str) -> Any:
        return self.real().is_compile_supported(device_type)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # `import` and `inspect` ask any module for some of these.
            raise AttributeError(name)
        return getattr(self.real(), name)

    def withdraw(self) -> None:
        if sys.modules.get(HELPERS) is self:
            del sys.modules[HELPERS]

    def real(self) -> ModuleType:
        self.withdraw()
        return importlib.import_module(HELPERS)


@contextmanager
def without_compiler() -> Iterator[None]:
    """Put the stand-ins in place while the block imports timm, unless it is too late for them to help."""
    if "timm" in sys.modules or HELPERS in sys.modules:
        yield
        return
    disable: Any = torch.compiler.disable

    def disable_late(function: Callable[..., Any] | None = None, *more: Any, **options: Any) -> Any:
        if function is None or isinstance(function, type):
            return disable(function, *more, **options)
        return wraps(function)(lambda *given, **named: disable(function, *more, **options)(*given, **named))

    helpers = sys.modules[HELPERS] = LateHelpers(HELPERS)
    try:
        import torchvision  # noqa: F401

        helpers.withdraw()
        torch.compiler.disable = disable_late
        yield
    finally:
        helpers.withdraw()
        torch.compiler.disable = disable

"""Measure how well detectors catch adversarial images, and export the best one."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from advsieve.api import evaluate, fit
    from advsieve.bundle import load_detector

__all__ = ["evaluate", "fit", "load_detector"]


def __getattr__(name: str) -> Any:
    # Importing torch only on first use keeps the command line's help quick.
    if name in __all__:
        return getattr(
            importlib.import_module("advsieve.bundle" if name == "load_detector" else "advsieve.api"), name
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

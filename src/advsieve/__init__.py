"""Measure how well detectors catch adversarial images, and export the best one."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from advsieve.bundle import load_detector

__all__ = ["load_detector"]


def __getattr__(name: str) -> Any:
    # Importing torch only on first use keeps the command line's help quick.
    if name in __all__:
        from advsieve import bundle

        return getattr(bundle, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

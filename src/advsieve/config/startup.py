"""What a command sets for its own process, so that it starts quickly and shares its cores."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SPIN_COUNT = 5000
"""How long OpenMP's threads spin before they sleep. At libgomp's 300,000 they starve other processes."""


def prepare_process() -> None:
    """Call this before torch is imported, as it and OpenMP read their settings only once."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPIN_COUNT))
    if Path("/sys/kernel/mm/transparent_hugepage").exists():  # Otherwise torch would warn.
        # Each large tensor is fresh memory, and faulting it in 4 kB at a time can cost more than its sums.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    atexit.register(gc.freeze)  # Python would search all objects for garbage, just before it ends.


@contextmanager
def importing() -> Iterator[None]:
    """Libraries make a million objects that live for good. Collecting among them costs seconds."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        gc.enable()

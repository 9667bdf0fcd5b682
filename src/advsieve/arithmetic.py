"""The one place where torch's global settings for float32 are changed, and put back.

By default a recent GPU convolves float32 as TF32, with 10 bits of precision in place of 23, and a caller's
settings can extend that to matrix products and to the CPU. A minimum-norm attack ends well within that
error of the boundary, so its verdicts would not hold elsewhere, and neither would a threshold.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

Undo = list[Callable[[], object]]

# The settings belong to the process, so only the last of its threads to leave `exact` puts them back.
turn = threading.Lock()
holders: list[int] = []
shared_undo: Undo = []


def override(undo: Undo, owner: Any, name: str, value: object) -> None:
    if (usual := getattr(owner, name)) != value:
        undo.append(partial(setattr, owner, name, usual))
        setattr(owner, name, value)


def put_back(undo: Undo) -> None:
    while undo:
        undo.pop()()


def set_float32(undo: Undo, precision: str) -> None:
    """Go from the general to the particular: a setting that follows its parent must be left to follow it."""
    backends: Any = torch.backends
    cudnn, onednn = backends.cudnn, backends.mkldnn
    operators = backends.cuda.matmul, cudnn.conv, cudnn.rnn, onednn.matmul, onednn.conv, onednn.rnn
    for owner in (backends, cudnn, *operators):
        override(undo, owner, "fp32_precision", precision)


def set_repeatable(undo: Undo) -> None:
    override(undo, torch.backends.cudnn, "benchmark", False)
    override(undo, torch.backends.cudnn, "deterministic", True)
    if not torch.are_deterministic_algorithms_enabled():
        # An operator that has no deterministic form is still run, and torch names it in a warning.
        undo.append(partial(torch.set_deterministic_debug_mode, "default"))
        torch.set_deterministic_debug_mode("warn")
        override(undo, torch.utils.deterministic, "fill_uninitialized_memory", False)


@contextmanager
def exact(device: torch.device) -> Iterator[None]:
    """Work on `device` in true float32 and with repeatable kernels, whatever the caller has set."""
    try:
        with turn:
            holders.append(threading.get_ident())
            set_float32(shared_undo, "ieee")
            if device.type != "cpu":
                set_repeatable(shared_undo)
        with (
            torch.cuda.device(device if device.type == "cuda" else -1),  # A negative index selects nothing.
            torch.autocast(device.type, enabled=False),
        ):
            yield
    finally:
        with turn:
            holders.remove(threading.get_ident())
            if not holders:
                put_back(shared_undo)


@contextmanager
def fast(device: torch.device) -> Iterator[None]:
    """Let a GPU use TF32. This is for backward passes, whose result is only a direction to step in."""
    with exact(device):
        try:
            with turn:
                # Another thread may be judging or scoring. One that starts to do so sets float32 again.
                if device.type != "cpu" and len(set(holders)) == 1:
                    set_float32([], "tf32")
            yield
        finally:
            with turn:
                set_float32([], "ieee")


def has_bfloat16(device: torch.device) -> bool:
    """Say whether `device` has instructions for bfloat16, which is slower than float32 without them."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.cpu.get_capabilities().get("avx512_bf16", False)
    )

"""Ending promptly and cleanly on a signal, or when the process in charge has gone."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import FrameType


class Stopped(BaseException):
    """Not a KeyboardInterrupt, which Lightning would turn into a plain exit with status 1."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


class Abort(BaseException):
    """Carries its cause past Hydra and the job's own handling, to end the whole command."""


until_command_ends = ExitStack()
"""Closed however Hydra ends. Hydra itself tells callbacks only of an orderly end."""


def stop(number: int, frame: FrameType | None) -> None:
    raise Stopped(number)


def stop_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, stop)


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """Let signals end the process outright: Python runs no handler while torch waits for other ranks."""
    ours = [each for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is stop]
    for number in ours:
        signal.signal(number, signal.SIG_DFL)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, stop)


def exit_after(wait: Callable[[], object]) -> None:
    """Leave Ctrl-C to the process in charge, and end at once when `wait` returns."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        wait()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@cache
def exit_with_parent(parent: int) -> None:
    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)

    exit_after(wait)

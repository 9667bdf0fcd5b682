"""One of the processes that share a piece of work."""

import logging
import os
import sys
import threading
import time
from dataclasses import dataclass, field
from typing import Any

import torch
from tqdm import tqdm

SECONDS_BETWEEN_LINES = 20

logger = logging.getLogger(__name__)
# Its default lock is a semaphore, which a killed worker leaks with a warning.
tqdm.set_lock(threading.RLock())


def usable_cores() -> list[int]:
    """Return the cores that this process may run on."""
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


class LoggedProgress(tqdm):  # type: ignore[misc]
    """A line now and then, where a bar cannot be drawn."""

    monitor_interval = 0  # Otherwise tqdm stores a thread in this class, which would change cache keys.

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:
            logger.info("%s", self)
        return False


@dataclass(frozen=True)
class Rank:
    index: int = 0
    count: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    shows_progress: bool = True

    def barrier(self) -> None:
        """Wait for the other ranks, in such a way that signals are still handled."""
        if self.count > 1:
            arrival = torch.distributed.all_reduce(torch.zeros(1), async_op=True)
            while not arrival.is_completed():
                time.sleep(0.005)
            arrival.wait()

    def progress(self, title: str, total: int, unit: str, done: int = 0) -> Any:
        """Return what the first rank shows once the work proves long: a bar, or else lines in the log."""
        is_quiet = self.index > 0 or logging.getLogger("advsieve").level > logging.INFO
        usual = {
            "desc": title,
            "total": total,
            "initial": done,
            "unit": unit,
            "leave": False,
            "disable": is_quiet,
        }
        if self.shows_progress and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            return tqdm(**usual, delay=0.5)
        pause = SECONDS_BETWEEN_LINES
        return LoggedProgress(**usual, ncols=0, miniters=1, delay=pause, mininterval=pause, maxinterval=pause)

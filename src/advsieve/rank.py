"""One of the processes that share a piece of work."""

import threading
from dataclasses import dataclass, field
from typing import Any

import torch
from tqdm import tqdm

# Its default lock is a semaphore, which a killed worker leaks with a warning.
tqdm.set_lock(threading.RLock())


@dataclass(frozen=True)
class Rank:
    index: int = 0
    count: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    shows_progress: bool = True

    def barrier(self) -> None:
        """Wait for the other ranks."""
        if self.count > 1:
            torch.distributed.all_reduce(torch.zeros(1))

    def progress(self, title: str, total: int, unit: str, done: int = 0) -> Any:
        """Return a bar that the first rank shows on a terminal, once the work proves long."""
        hidden = None if self.shows_progress and self.index == 0 else True
        return tqdm(desc=title, total=total, initial=done, unit=unit, disable=hidden, delay=0.5, leave=False)

"""Processes that train on the same cores take turns, a second at a time.

oneDNN's weight gradients wait for all their threads in a loop of their own, which no OpenMP setting ends. If
another process holds one of the cores, that loop spins through whole time slices.
"""

import os
import tempfile
import time
import zlib
from pathlib import Path

from filelock import FileLock

from advsieve.rank import usable_cores

TURN = 1.0
"""In seconds. A turn ends with the first step after that."""
PATIENCE, RESPITE = 10.0, 300.0
"""After waiting so long, as for a suspended process, it trains out of turn for `RESPITE` seconds."""
POLL = 0.005


class Turns:
    """One process's place in the queue for its cores. The locks decide speed alone, never a result.

    Args:
        threads: How many it trains on. If two such trainings fit side by side, it waits for none.
    """

    def __init__(self, threads: int) -> None:
        cores = usable_cores()
        name = f"advsieve-{os.getuid()}-{os.uname().nodename}-{zlib.crc32(str(cores).encode()):08x}"
        self.cores, self.next_in_line = (
            FileLock(Path(tempfile.gettempdir(), f"{name}-{part}.lock"), PATIENCE)
            for part in ("cores", "next")
        )
        self.is_needed = threads > 1 and 2 * threads > len(cores)
        self.ends = 0.0

    def take(self) -> None:
        """Call this before each step. Once the turn is over, it lets any process that waits go first."""
        if not self.is_needed or time.monotonic() < self.ends:
            return
        self.close()
        try:
            with self.next_in_line.acquire(poll_interval=POLL):
                self.cores.acquire(poll_interval=POLL)
            self.ends = time.monotonic() + TURN
        except OSError:  # A timeout, or a file that is another user's.
            self.ends = time.monotonic() + RESPITE

    def close(self) -> None:
        """Give up the cores."""
        self.cores.release()

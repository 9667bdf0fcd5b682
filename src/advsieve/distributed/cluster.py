"""Finding that srun or torchrun started this process as one of several ranks, and joining them."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from advsieve.errors import InputError

if TYPE_CHECKING:
    from advsieve.distributed.cluster_ranks import ClusterRank

joined: list["ClusterRank"] = []


@dataclass(frozen=True)
class Task:
    """This process as its launcher numbers it: `index` of `count`, and `local_index` on its machine."""

    launcher: str
    index: int
    count: int
    local_index: int


def number(name: str, default: int | None = None) -> int:
    text = os.environ.get(name, "")
    if not text and default is not None:
        return default
    if not text.isdecimal():
        raise InputError(f"The environment variable {name} must be a whole number, not {text!r}.")
    return int(text)


def has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True


def is_typed_into_a_task() -> bool:
    """Say whether Slurm's task is a shell, as from `srun --pty bash`, whose other tasks run nothing.

    A further srun from that shell inherits its marks. But the tasks that it starts have no terminal.
    """
    marked = "SLURM_PTY_PORT" in os.environ or os.environ.get("SLURM_JOB_NAME") in ("bash", "interactive")
    task = number("SLURM_TASK_PID", 0)
    started_by_srun = task == os.getpid() or (task > 0 and not has_terminal())
    return marked and number("SLURM_PROCID", 0) == 0 and not started_by_srun


def find_task() -> Task | None:
    """Return this process's place, if it is one of several."""
    # A batch script is one process, though it has SLURM_NTASKS. What it exports as WORLD_SIZE or RANK is the
    # same for all of srun's tasks, so only a torchrun among them overrides Slurm.
    by_torchrun, in_step = "TORCHELASTIC_RUN_ID" in os.environ, number("SLURM_STEP_NUM_TASKS", 1)
    if in_step > 1 and not by_torchrun and not is_typed_into_a_task():
        return Task("srun", number("SLURM_PROCID"), in_step, number("SLURM_LOCALID", 0))
    if "RANK" in os.environ and number("WORLD_SIZE", 1) > 1:
        launcher = "torchrun" if by_torchrun else "RANK and WORLD_SIZE"
        return Task(launcher, number("RANK"), number("WORLD_SIZE"), number("LOCAL_RANK", 0))
    return None


@contextmanager
def cluster() -> Iterator[bool]:
    """Join the cluster, if there is one. Gives whether to coordinate: a follower's work is already done."""
    if joined or not (task := find_task()):
        yield True
        return
    from advsieve.distributed.cluster_ranks import ClusterRank

    member = ClusterRank(task)
    try:
        if member.rank.index:
            member.follow()
        joined.append(member)
        yield member.rank.index == 0
    finally:
        joined.clear()
        # After a signal or a failed rank the others are not listening.
        if isinstance(sys.exception(), Exception | None):
            member.leave()
        else:
            member.lifeline.cut()

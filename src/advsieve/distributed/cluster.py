"""Finding that srun or torchrun started this process as one of several ranks, and joining them."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from advsieve.distributed.cluster_ranks import ClusterRank

joined: list["ClusterRank"] = []


def is_started_on_cluster() -> bool:
    # Slurm also sets SLURM_NTASKS for a batch script, which is one process. Only srun sets this one.
    return int(os.environ.get("WORLD_SIZE") or os.environ.get("SLURM_STEP_NUM_TASKS") or 1) > 1


@contextmanager
def cluster() -> Iterator[bool]:
    """Join the cluster, if there is one. Gives whether to coordinate: a follower's work is already done."""
    if joined or not is_started_on_cluster():
        yield True
        return
    from advsieve.distributed.cluster_ranks import ClusterRank

    member = ClusterRank()
    if member.rank.index:
        member.follow()
    joined.append(member)
    try:
        yield member.rank.index == 0
    finally:
        joined.clear()
        # After a signal or a lost rank the others are not listening, and this process's end stops them.
        if isinstance(sys.exception(), Exception | None):
            member.leave()

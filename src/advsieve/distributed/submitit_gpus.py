"""Giving the jobs of submitit's local executor the cards that their command was given.

The executor sets CUDA_VISIBLE_DEVICES to 0, 1, ..., which may be someone else's cards. Asked for no GPUs it
hides them all, and each job then takes its own from another variable, before anything has started CUDA.
"""

import os

VISIBLE, HANDED_ON = "CUDA_VISIBLE_DEVICES", "ADVSIEVE_VISIBLE_DEVICES"


def hand_on_gpus(count: int) -> None:
    """Leave the first `count` visible cards to the jobs."""
    names = os.environ[VISIBLE].split(",") if VISIBLE in os.environ else list(map(str, range(count)))
    os.environ[HANDED_ON] = ",".join(names[:count])


def take_gpus() -> None:
    if os.environ.get("SUBMITIT_EXECUTOR") == "local" and HANDED_ON in os.environ:
        os.environ[VISIBLE] = os.environ[HANDED_ON]

"""Which devices and how many cores a job uses, alone or beside other jobs."""

import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from filelock import Timeout

from advsieve.cache import loaded
from advsieve.distributed.settings import TrainerSettings
from advsieve.errors import require
from advsieve.models.variants import cpu_has_bfloat16
from advsieve.training.task import TrainingPrecision
from advsieve.workdir import Workdir

MOST_TRAINING_THREADS = 16
CPU_RANKS = 2

used_gpus: set[int] = set()


@dataclass(frozen=True)
class CoreShare:
    """A machine's `threads`, divided among the `jobs` that run on it at once."""

    threads: int
    jobs: int = 1

    @property
    def own_threads(self) -> int:
        return max(1, self.threads // self.jobs)

    @property
    def training_threads(self) -> int:
        # The thread count decides how sums are rounded, so it must not depend on what else is running.
        return min(self.threads, MOST_TRAINING_THREADS)


def gpu_count(trainer: TrainerSettings) -> int:
    return 0 if trainer.accelerator == "cpu" else torch.cuda.device_count()


def rank_count(trainer: TrainerSettings, *, parallel: bool) -> int:
    gpus = gpu_count(trainer)
    require(gpus or trainer.accelerator != "gpu", "Torch finds no CUDA GPU on this machine. Use trainer=cpu.")
    if trainer.devices == "auto":
        return 1 if parallel else max(1, gpus)
    count = (gpus or CPU_RANKS) if trainer.devices == "all" else trainer.devices
    require(count <= (gpus or count), f"trainer.devices={count}, but this machine has {gpus} GPUs.")
    return count


def training_precision(trainer: TrainerSettings) -> TrainingPrecision:
    if trainer.precision != "auto":
        return trainer.precision
    has_bfloat16 = (
        torch.cuda.get_device_capability()[0] >= 8
        if gpu_count(trainer)
        else cpu_has_bfloat16(torch.device("cpu"))
    )
    return "bf16-mixed" if has_bfloat16 else "32-true"


@contextmanager
def claim(workdir: Workdir, resources: Sequence[str], count: int) -> Iterator[list[int]]:
    """Wait until `count` of this machine's `resources` are free, hold them, and give their positions."""
    host = socket.gethostname()
    with ExitStack() as held:
        # One job gathers at a time, so that two can never each hold half of what both need.
        with workdir.lock(f"{host}-{min(resources)}-queue"):
            claimed: list[int] = []
            while True:
                for position, resource in enumerate(resources):
                    if len(claimed) < count and position not in claimed:
                        try:
                            held.enter_context(workdir.lock(f"{host}-{resource}").acquire(blocking=False))
                        except Timeout:
                            continue
                        claimed.append(position)
                if len(claimed) == count:
                    break
                time.sleep(0.05)
        yield claimed


@contextmanager
def claim_devices(
    trainer: TrainerSettings, workdir: Workdir, share: CoreShare
) -> Iterator[list[torch.device]]:
    """Give one device a rank. Parallel jobs never share a GPU."""
    count, gpus = rank_count(trainer, parallel=share.jobs > 1), gpu_count(trainer)
    if not gpus:
        yield [torch.device("cpu")] * count
    elif share.jobs == 1:
        yield [torch.device("cuda", index) for index in range(count)]
    else:
        # A process keeps a context on every GPU that it has used, so it first asks for those.
        order = sorted(range(gpus), key=lambda index: index not in used_gpus)
        with claim(workdir, [f"gpu-{index}" for index in order], count) as positions:
            used_gpus.update(order[position] for position in positions)
            try:
                yield [torch.device("cuda", order[position]) for position in positions]
            finally:
                loaded.recent.clear()
                torch.cuda.empty_cache()


@contextmanager
def claim_training_cores(workdir: Workdir, share: CoreShare) -> Iterator[None]:
    """Let only as many parallel jobs train on the CPU at once as have their threads there."""
    slots = share.threads // share.training_threads if share.jobs > 1 else 0
    with claim(workdir, [f"cores-{slot}" for slot in range(slots)], 1) if slots else ExitStack():
        yield

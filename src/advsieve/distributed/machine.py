"""Which devices and how many cores a job uses, alone or beside other jobs."""

import logging
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import torch
from filelock import Timeout

from advsieve.arithmetic import has_bfloat16
from advsieve.cache import loaded
from advsieve.distributed.gpus import Card, find_cards
from advsieve.distributed.settings import TrainerSettings
from advsieve.errors import InputError, require
from advsieve.training.task import TrainingPrecision
from advsieve.workdir import Workdir

MOST_TRAINING_THREADS = 16
CPU_RANKS = 2

logger = logging.getLogger(__name__)

used_cards: set[Card] = set()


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


def usable_cards(trainer: TrainerSettings) -> list[Card]:
    return [] if trainer.accelerator == "cpu" else find_cards().usable


def rank_count(trainer: TrainerSettings, *, parallel: bool) -> int:
    gpus = len(usable_cards(trainer))
    if trainer.accelerator == "gpu" and not gpus:
        causes = " ".join(find_cards().faults) or "Torch finds no CUDA GPU on this machine."
        raise InputError(f"{causes} Use trainer=cpu.")
    if trainer.devices == "auto":
        return 1 if parallel else max(1, gpus)
    count = (gpus or CPU_RANKS) if trainer.devices == "all" else trainer.devices
    require(count <= (gpus or count), f"trainer.devices={count}, but this machine has {gpus} GPUs.")
    return count


def training_precision(trainer: TrainerSettings, device: torch.device) -> TrainingPrecision:
    if trainer.precision != "auto":
        return trainer.precision
    return "bf16-mixed" if has_bfloat16(device) else "32-true"


@contextmanager
def claim(workdir: Workdir, resources: Sequence[str], count: int) -> Iterator[list[int]]:
    """Wait until `count` of this machine's `resources` are free, hold them, and give their positions."""
    host = socket.gethostname()
    with ExitStack() as held:
        while True:
            # A job takes all that it needs or nothing, so two can never each hold half of what both need.
            with workdir.lock(f"{host}-claims"):
                claimed: list[int] = []
                for position, resource in enumerate(resources):
                    if len(claimed) < count:
                        with suppress(Timeout):
                            held.enter_context(workdir.lock(f"{host}-{resource}").acquire(blocking=False))
                            claimed.append(position)
                if len(claimed) == count:
                    break
                held.close()
            time.sleep(0.05)
        yield claimed


@contextmanager
def claim_devices(
    trainer: TrainerSettings, workdir: Workdir, share: CoreShare
) -> Iterator[list[torch.device]]:
    """Give one device a rank. Parallel jobs never share a GPU."""
    count, cards = rank_count(trainer, parallel=share.jobs > 1), usable_cards(trainer)
    if trainer.accelerator != "cpu":
        for fault in find_cards().faults:
            logger.warning("%s The job runs %s.", fault, "without it" if cards else "on the CPU")
    if not cards:
        yield [torch.device("cpu")] * count
    elif share.jobs == 1:
        yield [card.device for card in cards[:count]]
    else:
        # A process keeps a context on every GPU that it has used, so it first asks for those.
        cards = sorted(cards, key=lambda card: card not in used_cards)
        with claim(workdir, [f"gpu-{card.uuid}" for card in cards], count) as positions:
            used_cards.update(cards[position] for position in positions)
            try:
                yield [cards[position].device for position in positions]
            finally:
                loaded.recent.clear()
                torch.cuda.empty_cache()


@contextmanager
def claim_training_cores(workdir: Workdir, share: CoreShare) -> Iterator[None]:
    """Let only as many parallel jobs train on the CPU at once as have their threads there."""
    slots = share.threads // share.training_threads if share.jobs > 1 else 0
    with claim(workdir, [f"cores-{slot}" for slot in range(slots)], 1) if slots else ExitStack():
        yield

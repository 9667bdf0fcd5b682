"""Where a cluster's ranks meet, and how they divide the cards and the cores of their machines."""

import json
import logging
import os
import socket
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Self

import joblib
import torch
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from torch.distributed import PrefixStore, Store

from advsieve.distributed.cluster import Task, number
from advsieve.distributed.gpus import Card, find_cards
from advsieve.errors import InputError, JobError, first_line, require
from advsieve.rank import usable_cores

SECONDS_TO_MEET = 300

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Seat:
    """Where a rank runs. `card` is a GPU's UUID, and `cores` names those that it may run on."""

    host: str
    card: str | None
    cores: str

    @classmethod
    def here(cls, card: Card | None) -> Self:
        return cls(socket.gethostname(), card.uuid if card else None, str(usable_cores()))


def choose_card(task: Task) -> Card | None:
    cards = find_cards()
    for fault in cards.faults:
        logger.warning("Rank %d: %s", task.index, fault)
    # Slurm may show each task its own GPU alone.
    return cards.usable[task.local_index % len(cards.usable)] if cards.usable else None


def meeting_place() -> tuple[str, int]:
    """Return the first rank's address, and a port that differs between Slurm's jobs and steps."""
    nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_NODELIST") or "127.0.0.1"
    address = os.environ.get("MASTER_ADDR") or SLURMEnvironment.resolve_root_node_address(nodes)
    port = 15000 + (number("SLURM_JOB_ID", 0) * 101 + number("SLURM_STEP_ID", 0)) % 15000
    return address, number("MASTER_PORT", port)


def meet(task: Task, seat: Seat) -> tuple[Store, list[Seat]]:
    """Wait for all ranks, and return the store that they share and the seat of each."""
    address, port = meeting_place()
    where = f"{task.count} ranks from {task.launcher} at {address}:{port}"
    if task.index == 0:
        logger.info("Waiting for %s.", where)
    os.environ.update(MASTER_ADDR=address, MASTER_PORT=str(port))
    limit = timedelta(seconds=SECONDS_TO_MEET)
    try:
        shared, *_ = next(torch.distributed.rendezvous("env://", task.index, task.count, timeout=limit))
        # torchrun keeps one store through all its restarts.
        store = PrefixStore(f"advsieve-{number('TORCHELASTIC_RESTART_COUNT', 0)}", shared)
        store.set(f"seat-{task.index}", json.dumps(asdict(seat)))
        return store, [Seat(**json.loads(store.get(f"seat-{index}"))) for index in range(task.count)]
    except torch.distributed.DistError as error:
        raise JobError(
            f"The {where} did not meet: {first_line(error)} Every task must run this command. "
            "MASTER_ADDR and MASTER_PORT choose another place."
        ) from error


def check_seats(seats: list[Seat]) -> None:
    """Refuse ranks that NCCL could not join."""
    without = [index for index, seat in enumerate(seats) if seat.card is None]
    if len(without) == len(seats):
        return
    if without:
        raise InputError(
            f"Rank {without[0]} on {seats[without[0]].host} has no usable GPU, and others have. "
            "Give each task one."
        )
    for host in dict.fromkeys(seat.host for seat in seats):
        cards = [seat.card for seat in seats if seat.host == host]
        require(
            len(set(cards)) == len(cards),
            f"{len(cards)} ranks on {host} have {len(set(cards))} GPUs between them, and each needs its own. "
            "Start fewer tasks on a node, or ask for more GPUs.",
        )


def own_threads(task: Task, seats: list[Seat]) -> int:
    """Return OMP_NUM_THREADS if the user set it, or else an equal share of the cores."""
    asked = os.environ.get("OMP_NUM_THREADS")
    if asked and not (asked == "1" and task.launcher == "torchrun"):  # That is torchrun's own default.
        return torch.get_num_threads()
    own = seats[task.index]
    return max(
        1, int(joblib.cpu_count()) // sum((seat.host, seat.cores) == (own.host, own.cores) for seat in seats)
    )

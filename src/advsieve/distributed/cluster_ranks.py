"""One rank of a cluster. The first coordinates and hands out work, and the rest follow it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import torch

from advsieve.distributed.cluster import Task
from advsieve.distributed.lifeline import Lifeline
from advsieve.distributed.meeting import Seat, check_seats, choose_card, meet, own_threads
from advsieve.distributed.ranks import Work, join_group
from advsieve.distributed.stopping import Abort, ending_on_signals
from advsieve.errors import InputError, JobError
from advsieve.randomness import CPU
from advsieve.rank import Rank


class ClusterRank:
    """Joins the other ranks as it is made."""

    def __init__(self, task: Task) -> None:
        with ending_on_signals():
            card = choose_card(task)
            self.rank = Rank(task.index, task.count, card.device if card else CPU)
            store, seats = meet(task, Seat.here(card))
            self.lifeline = Lifeline.of(self.rank, store, os.environ["MASTER_ADDR"])
            try:
                check_seats(seats)
            except InputError:
                self.lifeline.release()
                raise
            torch.set_num_threads(own_threads(task, seats))
            join_group(self.rank, store)

    def leave(self) -> None:
        if self.rank.index == 0:
            self.lifeline.release()
            self.broadcast(None)
        torch.distributed.destroy_process_group()

    def perform(self, work: Work) -> None:
        self.broadcast(work)
        self.share(work)

    def follow(self) -> None:
        with ending_on_signals():
            while work := self.broadcast(None):
                with suppress(InputError):  # The coordinator reports it, and goes on to the next job.
                    self.share(replace(work, threads=torch.get_num_threads()))

    @contextmanager
    def ending_all(self) -> Iterator[None]:
        """Turn an error into the end of the command. If a rank is lost, that is the cause to name."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, InputError | JobError) and self.lifeline.broken.wait(0.5):
                raise Abort from JobError(self.lifeline.message)
            raise Abort from error

    def broadcast(self, work: Work | None) -> Any:
        message = [work]
        with self.ending_all():
            torch.distributed.broadcast_object_list(message, src=0, device=CPU)
        return message[0]

    def share(self, work: Work) -> None:
        """Do this rank's part, and agree on the outcome with the others."""
        # In training the others may be waiting in a collective, which only this process's end breaks.
        shared = () if work.stage.placement == "training" else InputError
        fault, faults = None, list[Any]([None] * self.rank.count)
        with self.ending_all():
            try:
                work.perform(self.rank)
            except shared as error:
                fault = error
            self.rank.barrier()
            torch.distributed.all_gather_object(faults, fault)
        if any(faults):
            raise next(filter(None, faults))

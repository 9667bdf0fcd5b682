"""One rank of a cluster. The first coordinates and hands out work, and the rest follow it."""

import os
from contextlib import suppress
from typing import Any

import torch
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment

from advsieve.distributed.ranks import Work, join_group
from advsieve.distributed.stopping import Abort
from advsieve.errors import InputError, NotRunError
from advsieve.rank import Rank


class ClusterRank:
    def __init__(self) -> None:
        environment = TorchElasticEnvironment() if "WORLD_SIZE" in os.environ else SLURMEnvironment()
        gpus = torch.cuda.device_count()
        # Slurm may show each task its own GPU alone.
        device = torch.device("cuda", environment.local_rank() % gpus) if gpus else torch.device("cpu")
        os.environ.update(MASTER_ADDR=environment.main_address, MASTER_PORT=str(environment.main_port))
        self.rank = Rank(environment.global_rank(), environment.world_size(), device)
        join_group(self.rank, "env://")

    def leave(self) -> None:
        if self.rank.index == 0:
            self.broadcast(None)
        torch.distributed.destroy_process_group()

    def perform(self, work: Work) -> None:
        self.broadcast(work)
        self.share(work)

    def follow(self) -> None:
        while work := self.broadcast(None):
            with suppress(InputError):  # The coordinator reports it, and goes on to the next job.
                self.share(work)

    def broadcast(self, work: Work | None) -> Any:
        message = [work]
        torch.distributed.broadcast_object_list(message, src=0, device=torch.device("cpu"))
        return message[0]

    def share(self, work: Work) -> None:
        """Do this rank's part, and agree on the outcome with the others."""
        fault = None
        try:
            work.stage.run(work.draft, self.rank)
        except Exception as error:
            # In training the others may be waiting in a collective, and only this process's end frees them.
            if not isinstance(error, NotRunError if work.stage.placement == "training" else InputError):
                raise Abort from error
            fault = error
        faults: list[Any] = [None] * self.rank.count
        torch.distributed.all_gather_object(faults, fault)
        if any(faults):
            raise next(filter(None, faults))

"""Running each stage where it belongs: in the coordinating process, or shared among ranks."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch

from advsieve.cache.entries import Draft
from advsieve.cache.stage import Stage
from advsieve.distributed import cluster
from advsieve.distributed.machine import CoreShare, claim_devices, claim_training_cores
from advsieve.distributed.ranks import LocalRanks, Work
from advsieve.distributed.settings import TrainerSettings
from advsieve.errors import require
from advsieve.randomness import CPU
from advsieve.rank import Rank
from advsieve.workdir import Workdir


@dataclass
class Executor:
    workdir: Workdir
    devices: Sequence[torch.device]
    share: CoreShare
    local_ranks: LocalRanks | None = None

    @property
    def rank_count(self) -> int:
        return cluster.joined[0].rank.count if cluster.joined else len(self.devices)

    @property
    def ranks_hold_cards(self) -> bool:
        """If so, this process stays off them: a second context takes memory, and may be refused."""
        return len(self.devices) > 1 and self.devices[0] != CPU

    def __call__(self, stage: Stage, draft: Draft) -> None:
        trains_on_cpu = stage.placement == "training" and self.devices[0].type == "cpu"
        threads = self.share.training_threads if trains_on_cpu else self.share.own_threads
        is_shared = stage.placement != "coordinator" and self.rank_count > 1
        # Parallel jobs' bars would overwrite each other.
        shows_progress = self.share.jobs == 1
        work = Work(stage, draft, max(1, threads // len(self.devices)) if is_shared else threads)
        with claim_training_cores(self.workdir, self.share) if trains_on_cpu else ExitStack():
            if is_shared and cluster.joined:
                cluster.joined[0].perform(work)
            elif is_shared or self.ranks_hold_cards:
                self.local_ranks = self.local_ranks or LocalRanks(self.devices, shows_progress)
                self.local_ranks.perform(work, alone=not is_shared)
            else:
                work.perform(Rank(device=self.devices[0], shows_progress=shows_progress))


@contextmanager
def open_executor(trainer: TrainerSettings, workdir: Workdir, share: CoreShare) -> Iterator[Executor]:
    with ExitStack() as stack:
        if cluster.joined:
            devices = [cluster.joined[0].rank.device]
            require(
                trainer.accelerator in ("auto", "cpu" if devices[0].type == "cpu" else "gpu"),
                f"These ranks run on {devices[0].type}. Choose their devices with CUDA_VISIBLE_DEVICES.",
            )
        else:
            devices = stack.enter_context(claim_devices(trainer, workdir, share))
        executor = Executor(workdir, devices, share)
        try:
            yield executor
        finally:
            if executor.local_ranks:
                executor.local_ranks.close()

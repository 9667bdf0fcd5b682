"""Several ranks on one machine: processes that run a job's stages, and know nothing of Hydra or MLflow."""

import multiprocessing
import os
import sys
import tempfile
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path

import torch

from advsieve.arithmetic import exact
from advsieve.cache.entries import Draft
from advsieve.cache.stage import Stage
from advsieve.distributed.stopping import exit_after
from advsieve.errors import InputError, JobError
from advsieve.logs import show_logs
from advsieve.memory import halvings, within_memory
from advsieve.rank import Rank

# A rank may wait through another's slow shards. One that dies is noticed by its closed connection.
PATIENCE = timedelta(days=14)
# Ranks start as copies of a process that has imported these. Joblib defines its workers' start method.
PRELOADED = ["joblib", "advsieve.engine.job", "advsieve.training.trainer"]


@dataclass(frozen=True)
class Work:
    stage: Stage
    draft: Draft
    threads: int

    def perform(self, rank: Rank) -> None:
        usual = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        run, trains = partial(self.stage.run, self.draft, rank), self.stage.placement == "training"
        try:
            with exact(rank.device):
                if trains:  # Smaller batches would be another training.
                    run()
                else:
                    within_memory(rank.device, run)
        except torch.OutOfMemoryError as error:
            remedy = (
                "Lower training.batch_size, or use more GPUs." if trains else "Even small batches do not fit."
            )
            raise JobError(
                f"{rank.device} ran out of memory. {remedy} See whether another process is using it."
            ) from error
        finally:
            halvings.clear()
            torch.set_num_threads(usual)


def join_group(rank: Rank, store: torch.distributed.Store) -> None:
    if rank.device.type == "cuda":
        torch.cuda.set_device(rank.device)
    store.set_timeout(PATIENCE)
    # Objects and barriers go through gloo, so NCCL is started only by a training, and on the rank's own card.
    backend = "cpu:gloo,cuda:nccl" if rank.device.type == "cuda" else "gloo"
    torch.distributed.init_process_group(
        backend, store=store, timeout=PATIENCE, world_size=rank.count, rank=rank.index
    )


def serve(rank: Rank, meeting_place: str, coordinator: Connection) -> None:
    parent = multiprocessing.parent_process()
    assert parent
    exit_after(parent.join)
    show_logs()
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    join_group(rank, torch.distributed.FileStore(meeting_place, rank.count))
    coordinator.send(None)
    while True:
        try:
            work, alone = coordinator.recv()
            work.perform(replace(rank, count=1) if alone else rank)
            coordinator.send(None)
        except (EOFError, ConnectionError):
            os._exit(1)
        except (InputError, JobError, OSError) as error:
            coordinator.send(error)
        except Exception:
            coordinator.send(RuntimeError(f"Rank {rank.index} failed.\n{traceback.format_exc()}"))


class LocalRanks:
    """Started for the first stage that needs them, and ended with the job."""

    def __init__(self, devices: Sequence[torch.device], shows_progress: bool) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        self.folder = tempfile.TemporaryDirectory(prefix="advsieve-ranks-")
        meeting_place = str(Path(self.folder.name, "meeting"))
        self.processes = {}
        for index, device in enumerate(devices):
            ours, theirs = context.Pipe()
            rank = Rank(index, len(devices), device, shows_progress)
            self.processes[ours] = context.Process(target=serve, args=(rank, meeting_place, theirs))
            self.processes[ours].start()
            theirs.close()
        self.have_met = False

    def perform(self, work: Work, *, alone: bool = False) -> None:
        """Share `work` among the ranks, or have the first do it `alone`."""
        busy = list(self.processes)[: 1 if alone else None]
        try:
            if not self.have_met:  # Sending would block for ever on a rank that waits for a dead one.
                self.await_answers(list(self.processes))
                self.have_met = True
            for connection in busy:
                connection.send((work, alone))
            self.await_answers(busy)
        except (EOFError, ConnectionError) as error:
            self.raise_root_cause(error)

    def await_answers(self, busy: list[Connection]) -> None:
        while busy:
            ready = wait(busy)
            for connection in [each for each in busy if each in ready]:
                busy.remove(connection)
                if error := connection.recv():
                    self.raise_root_cause(error)

    def raise_root_cause(self, error: BaseException) -> None:
        # When a rank is killed, the others fail too, with a lost connection that explains nothing.
        wait([process.sentinel for process in self.processes.values()], timeout=0.5)
        for index, process in enumerate(self.processes.values()):
            if process.exitcode is not None:
                raise JobError(
                    f"Rank {index} was killed, or ran out of memory (status {process.exitcode}). "
                    "Run the same command to go on."
                ) from None
        raise error

    def close(self) -> None:
        for process in self.processes.values():
            process.kill()
        for connection, process in self.processes.items():
            process.join()
            connection.close()
        self.folder.cleanup()

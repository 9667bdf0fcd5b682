"""Running plans inside the caller's process, which must find its own state as it left it."""

import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from advsieve.cache import loaded
from advsieve.cache.code import code_digest
from advsieve.distributed.executor import Executor
from advsieve.distributed.machine import CoreShare
from advsieve.engine.plan import Plan
from advsieve.engine.result import conditions
from advsieve.models.tuned import TunedModel, isolated
from advsieve.results.text import describe
from advsieve.runner import FinishedJob, run_plan, run_tracked
from advsieve.workdir import DEFAULT_WORKDIR, Workdir


@dataclass(frozen=True)
class Session:
    """One call of `evaluate` or `fit`. `model` is a copy of the caller's."""

    model: TunedModel
    workdir: Workdir
    study: str | None

    def run(self, plan: Plan) -> FinishedJob:
        executor = Executor(self.workdir, [self.model.device], CoreShare(torch.get_num_threads()))
        if self.study is None:
            return run_plan(plan, executor)
        from advsieve.tracking.store import Store

        with Store(self.workdir).run(self.study, describe(conditions(plan))) as run:
            return run_tracked(plan, executor, run, {"sweep": None, "number": 0})


@contextmanager
def usual_interrupts() -> Iterator[None]:
    """On Ctrl-C, Lightning would ignore all later ones and exit the caller's program."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except SystemExit as exit:
        raise exit.__context__ if isinstance(exit.__context__, KeyboardInterrupt) else exit from None
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is not handler:
                signal.signal(number, handler)


@contextmanager
def open_session(model: nn.Module, workdir: str | Path | None, study: str | None) -> Iterator[Session]:
    tuned = TunedModel(model)
    code_digest.cache_clear()  # A notebook may have defined a helper anew.
    with ExitStack() as stack:
        if workdir is None and study is None:
            workdir = stack.enter_context(tempfile.TemporaryDirectory(prefix="advsieve-"))
        place = Workdir.at(workdir or DEFAULT_WORKDIR)
        # While the lease is held, nobody clears the cache.
        stack.callback(place.settle, stack.enter_context(place.lease("python")))
        stack.callback(loaded.recent.clear)
        stack.callback(code_digest.cache_clear)
        with usual_interrupts(), isolated(tuned.device):
            yield Session(tuned, place, study)

"""Computing each stage once, however many jobs want it."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from advsieve.cache.entries import ENTRY_SUFFIX, Draft, Entry, own_files
from advsieve.cache.stage import Stage, key_of
from advsieve.errors import InputError
from advsieve.workdir import Workdir

logger = logging.getLogger(__name__)


@dataclass
class Cache:
    workdir: Workdir
    execute: Callable[[Stage, Draft], None]
    announces_waits: bool = False
    computed: Counter[str] = field(default_factory=Counter)
    """How many stages of each kind this job had to compute itself."""
    given: list[Entry] = field(default_factory=list)

    def ensure(self, stage: Stage) -> Entry:
        self.given.append(self.find_or_compute(stage))
        return self.given[-1]

    def find_or_compute(self, stage: Stage) -> Entry:
        key = key_of(stage)
        draft = Draft(self.workdir.cache / stage.kind / f"{key}{ENTRY_SUFFIX}")
        if entry := draft.finished():
            logger.debug("Found %s in %s.", type(stage).__name__, draft.folder)
            return entry
        if self.announces_waits and self.workdir.is_locked(key):
            logger.info("Waiting for another job that is computing the same %s.", stage.kind)
        with self.workdir.lock(key):
            return draft.finished() or self.compute(stage, draft)

    def compute(self, stage: Stage, draft: Draft) -> Entry:
        if stage.placement == "training":
            for entry in self.given:
                entry.check()
        resumed = draft.reopen()
        logger.debug(
            "%s %s in %s.", "Resuming" if resumed else "Computing", type(stage).__name__, draft.folder
        )
        start = time.perf_counter()
        try:
            self.execute(stage, draft)
        finally:
            self.discard_unless_confirmed(stage, draft)
        self.computed[stage.kind] += 1
        return draft.seal(stage.outputs(), None if resumed else time.perf_counter() - start)

    @staticmethod
    def discard_unless_confirmed(stage: Stage, draft: Draft) -> None:
        try:
            stage.confirm()
        except InputError:
            for path in own_files(draft.folder):
                path.unlink()
            raise

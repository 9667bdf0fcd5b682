"""A job as it is pooled and reported: its `report.json`, and the other files that it left."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from advsieve.errors import InputError, first_line
from advsieve.evaluation.paired import JobScores
from advsieve.results.settings import SettingTexts

FORMAT = 1
RESULT, RECORD, GALLERY = "result.json", "report.json", "gallery.png"
SCORES, FPR_SWEEP = "scores.csv", "fpr_sweep.csv"
ROC_RATES = np.logspace(-4, 0, 121)
BINS_A_LEVEL = 4
"""Value histograms are finer than the grey levels, to show the values that lie between them."""


@dataclass(frozen=True)
class Record:
    """`content` is the job's `report.json`, and `read` fetches any other of its files by name."""

    study: str
    content: Mapping[str, Any]
    read: Callable[[str], bytes]
    scores_in_memory: JobScores | None = None

    @property
    def settings(self) -> SettingTexts:
        settings: SettingTexts = self.content["settings"]
        return settings

    @property
    def seed(self) -> int:
        return int(self.content["seed"])

    @property
    def identity(self) -> object:
        """What the jobs that differ in their seed alone have in common."""
        return self.study, frozenset(self.settings.items())

    @contextmanager
    def opened(self, file: str) -> Iterator[io.BytesIO]:
        """Give `file` to a block that parses it."""
        try:
            yield io.BytesIO(self.read(file))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"A job of {self.study} has lost its {file}: {first_line(error)} Run that job again."
            ) from error

    def columns(self, file: str, **types: type) -> list[Any]:
        import pandas as pd

        with self.opened(file) as content:
            frame = pd.read_csv(content, usecols=list(types), dtype=types)
        return [frame[name].to_numpy() for name in types]

    def scores(self) -> JobScores:
        # Each calibration score is one of the sweep's thresholds.
        return self.scores_in_memory or JobScores(
            *self.columns(FPR_SWEEP, threshold=float),
            *self.columns(SCORES, clean_score=float, attacked_score=float, success=bool),
        )

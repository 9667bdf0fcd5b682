"""From the scores of a file's readings to its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from torch import Tensor

from advsieve.bundle import Description, Measurement
from advsieve.data.kinds import Kind
from advsieve.scan.files import Unreadable
from advsieve.scan.readings import MARKS, UNMEASURED_MARKS, Reading

Verdict = Literal["flagged", "not flagged", "inconclusive"]


@dataclass(frozen=True)
class ScoredReading:
    """A `Reading` with its score, and the bundle's measurement and threshold for its kind."""

    name: str | None
    kind: Kind
    pixels: Tensor
    score: float
    threshold: float
    measurement: Measurement | None

    @property
    def shortfall(self) -> str | None:
        """Why passing the threshold does not clear it, or None."""
        reason = self.measurement.shortfall if self.measurement else "not measured"
        return reason and f"{self.kind}: {reason}"


@dataclass(frozen=True)
class Scored:
    """A file's verdict. `decisive` is the reading that is furthest above its threshold, or else the first.

    `reason` says why it is inconclusive. `signal` and `picture` explain a flag, if that was asked for.
    """

    path: str
    verdict: Verdict
    decisive: ScoredReading
    readings: Sequence[ScoredReading]
    marks: tuple[str, ...]
    reason: str | None = None
    signal: str | None = None
    picture: Path | None = None

    @property
    def flagged(self) -> bool:
        """Whether any reading scored above its threshold."""
        return self.verdict == "flagged"


Finding = Scored | Unreadable


def scored_reading(description: Description, reading: Reading, score: float) -> ScoredReading:
    """Return `reading` with its `score`, and with what `description` knows of its kind."""
    measurement = description.measurement(reading.kind)
    threshold = (measurement or description).threshold
    return ScoredReading(reading.name, reading.kind, reading.pixels, score, threshold, measurement)


def judge(path: str, readings: Sequence[ScoredReading], marks: tuple[str, ...]) -> Scored:
    """One reading above its threshold flags the file, and it takes all of them to clear it."""
    highest = max(readings, key=lambda reading: reading.score - reading.threshold)
    if highest.score > highest.threshold:
        return Scored(path, "flagged", highest, readings, marks)
    reasons = [MARKS[mark] for mark in marks if mark in UNMEASURED_MARKS]
    reasons += filter(None, (reading.shortfall for reading in readings))
    if reasons:
        return Scored(path, "inconclusive", readings[0], readings, marks, reasons[0])
    return Scored(path, "not flagged", readings[0], readings, marks)

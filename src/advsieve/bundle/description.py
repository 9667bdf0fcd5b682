"""All of a bundle but its tensors: what to build, and what it was measured to do on each kind of file."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from advsieve.data.images import Preprocessing
from advsieve.data.kinds import PLAIN, Kind
from advsieve.errors import require
from advsieve.evaluation.rates import Rate, Threshold, is_above_chance, proportion
from advsieve.models.design import TargetDesign
from advsieve.pixels import Pixels
from advsieve.spec import ObjectSpec

LEAST_DETECTION = 0.5


@dataclass(frozen=True)
class Measurement:
    """The threshold for one kind of file, and what it flags. `from_scores` builds one."""

    kind: Kind
    fpr: float
    threshold: float
    detection: Rate
    false_positives: Rate
    calibration_scores: list[float] = field(repr=False)
    clean_scores: list[float] = field(repr=False)
    attack_scores: list[float] = field(repr=False)
    attack: str | None = None
    pixels: Pixels = "uint8"
    recalibration: Rate | None = None
    """If the user's own clean files have set the threshold since the export, how many of them it flags."""

    @classmethod
    def from_scores(
        cls,
        kind: Kind,
        calibration: ArrayLike,
        clean: ArrayLike = (),
        attacks: ArrayLike = (),
        *,
        fpr: float,
        attack: str | None = None,
        pixels: Pixels = "uint8",
    ) -> Self:
        """Set a threshold, and count what it flags.

        Args:
            kind: the kind of file that all of these images were saved as.
            calibration: the scores of the clean images that set the threshold.
            clean: the scores of other clean images.
            attacks: the scores of the attacks that still worked as such files. With none, a file of this
                kind can be flagged, but never cleared.
            fpr: the false-positive rate to calibrate to.
            attack: what the attack was, in words, if not the one in the job's conditions.
            pixels: `float` if the attacks were not rounded to 8 bits, as those in a file are.
        """
        calibration, clean, attacks = (np.asarray(each, np.float64) for each in (calibration, clean, attacks))
        threshold = Threshold(calibration, fpr, clean)
        rates = threshold.flagged(attacks), proportion(clean > threshold.value)
        scores = calibration.tolist(), clean.tolist(), attacks.tolist()
        return cls(kind, fpr, threshold.value, *rates, *scores, attack, pixels)

    @cached_property
    def shortfall(self) -> str | None:
        """Why a file of this kind that passes the threshold may still be an attack, or None."""
        if self.detection.value is None:
            return "no attack was measured"
        if self.pixels != "uint8":
            return "measured on floats, which no file holds"
        if self.kind.encoding == "webp":
            return "a WebP file does not tell its quality"
        if self.detection.value < LEAST_DETECTION:
            return "under half of the attacks were caught"
        # After a recalibration the job's clean images count too, or a low threshold would pass for detection.
        clean = filter(None, (self.false_positives, self.recalibration))
        if not all(is_above_chance(self.detection, rate) for rate in clean):
            return "detection was not shown to be above chance"
        return None

    @property
    def can_clear(self) -> bool:
        """Whether at least half of the attacks were caught, and that is above chance."""
        return self.shortfall is None


@dataclass(frozen=True)
class Description:
    """What `bundle.json` holds.

    Args:
        detector: the detector's class and settings.
        target: how to build the model that the detector reads. None if it reads none, or if the model has
            to be given to `load_detector`.
        preprocessing: how a file becomes the model's input.
        fpr: the false-positive rate that was asked for.
        kinds: a measurement for each kind of file, of which lossless at the input size must be one.
        measured: the `conditions`, `rates` and `samples` of the exporting job, if there was one. A
            recalibration drops the rates.
        doubts: sentences about the model, which go wherever the bundle's verdicts go.
    """

    detector: ObjectSpec
    target: TargetDesign | None
    preprocessing: Preprocessing
    fpr: float
    kinds: list[Measurement]
    measured: dict[str, Any] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        kinds = {each.kind for each in self.kinds}
        require(
            PLAIN in kinds and len(kinds) == len(self.kinds),
            f"A bundle needs a measurement of the kind '{PLAIN}', and at most one of each kind.",
        )

    @property
    def plain(self) -> Measurement:
        """The measurement on lossless images of the input size, which a tensor is taken to be."""
        return next(each for each in self.kinds if each.kind == PLAIN)

    @property
    def threshold(self) -> float:
        """The threshold for tensors, and for any kind of file that has none of its own."""
        return self.plain.threshold

    def measurement(self, kind: Kind) -> Measurement | None:
        """Return the measurement that speaks for a file of `kind`, if there is one."""
        judged_as = kind.judged_as(each.kind for each in self.kinds)
        return next((each for each in self.kinds if each.kind == judged_as), None)

    def classes(self) -> list[str]:
        """Return every class that building the detector and its target may import."""
        return self.detector.classes() + (self.target.network.classes() if self.target else [])

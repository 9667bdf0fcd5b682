"""One job's result, which is also its `result.json`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, InstanceOf, ValidationError, computed_field

from advsieve.errors import InputError
from advsieve.evaluation.checks import Check
from advsieve.evaluation.paired import JobScores
from advsieve.evaluation.rates import Chance, Rate, against_chance
from advsieve.results.record import FORMAT, RESULT, Record
from advsieve.results.settings import SHORT_KEYS, setting_texts
from advsieve.results.text import FAILED_CHECKS, describe, win_rates, written

HEADLINE = ("clean_accuracy", "attack_success_rate", "detection_rate", "false_positive_rate", "auroc")
REPEATED = ("seed", "fit_eps", "own_attacks", "attack_method", "attack_norm")
"""The conditions that tell no jobs apart: the seed, and those that other settings repeat."""


class Result(BaseModel):
    """What one detector did against one attack. The attributes are the keys of `result.json`.

    Attributes:
        clean_accuracy, attack_success_rate, detection_rate, false_positive_rate, auroc: The headline
            metrics. One that cannot be measured, as where no attack worked, is None.
        threshold: An image is flagged if it scores strictly above this.
        above_chance: Whether detection is shown to be above chance. `chance` also says why not.
        conditions: What was measured on what, and what the detector and the attack knew of each other.
        rates: Every rate with its count and 95% interval.
        settings: The settings of the data set, models, attacks and detector, as text by dotted key.
        code: Digests of the code that the model, the attack and the detector ran.
        checks: Each check of an adaptive attack that applied, by name. One that failed is also a doubt.
        doubts: Reasons to distrust the result, each a sentence.
        scores: Every image's score, if the result was made in this process. It is not in the file.
        histories: The epochs of each network that was trained, by role. It is not in the file.
    """

    format: Literal[1] = 1
    clean_accuracy: float | None
    attack_success_rate: float | None
    detection_rate: float | None
    false_positive_rate: float | None
    auroc: float | None
    threshold: float
    above_chance: bool | None
    conditions: dict[str, Any]
    rates: dict[str, Rate]
    attack_sizes: dict[str, float | None]
    timings: dict[str, float | None]
    samples: dict[str, int]
    evaluation_indices: list[int]
    validation_indices: list[int]
    evaluation_files: list[str] | None
    settings: dict[str, str] = {}
    code: dict[str, str] = {}
    checks: dict[str, Check] = {}
    doubts: list[str] = []
    job: dict[str, Any] = {}
    scores: InstanceOf[JobScores] | None = Field(None, exclude=True)
    histories: dict[str, list[Any]] = Field({}, exclude=True)
    folder: Path | None = Field(None, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def chance(self) -> Chance | None:
        """Whether detection is above chance, at chance, or measured on too few images to tell."""
        return against_chance(self.rates["detection_rate"], self.rates["false_positive_rate"])

    @property
    def wins(self) -> dict[str, int]:
        """On how many images each member of an adaptive ensemble was the first to evade, most first."""
        counts = {member: self.rates[name].count or 0 for member, name in win_rates(self.rates).items()}
        return dict(sorted(counts.items(), key=lambda pair: -pair[1]))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read the `result.json` at `path`, which may also be the job's folder."""
        file = Path(path, RESULT) if Path(path).is_dir() else Path(path)
        try:
            return cls.model_validate_json(file.read_bytes()).model_copy(update={"folder": file.parent})
        except ValidationError as error:
            fault = error.errors()[0]
            cause = ": ".join([*map(str, fault["loc"]), fault["msg"]])
            raise InputError(f"{file} is not a result of format 1: {cause}.") from error

    def to_dict(self) -> dict[str, Any]:
        """Return the content of `result.json`."""
        return self.model_dump(mode="json")

    def to_json(self) -> bytes:
        """Return `result.json` itself."""
        return json.dumps(self.to_dict(), indent=1, allow_nan=False).encode()

    def read(self, name: str) -> bytes:
        """Return the job's file `name`, from the folder that this result was loaded from."""
        if not self.folder:
            raise FileNotFoundError("This result was not loaded from a job's folder")
        return (self.folder / name).read_bytes()

    def record(self) -> Record:
        """Return the job in the form in which jobs are pooled, with all that decides it but the seed."""
        shown = {
            SHORT_KEYS.get(name, name): value
            for name, value in self.conditions.items()
            if value is not None and name not in REPEATED
        }
        reported = self.samples[self.conditions["report_on"]]
        shown["samples"] = {"calibration": self.samples["calibration"], "evaluation": reported}
        numbers = {"threshold": self.threshold} | self.attack_sizes | self.timings
        if self.checks:
            numbers[FAILED_CHECKS] = sum(check.failed for check in self.checks.values())
        metrics = {name: asdict(rate) for name, rate in self.rates.items()}
        content = {
            "format": FORMAT,
            "seed": self.conditions["seed"],
            "settings": setting_texts(shown) | self.settings,
            "figures": metrics | {name: {"value": value} for name, value in numbers.items()},
            "code": self.code,
            "doubts": self.doubts,
        }
        return Record("these results", content, self.read, self.scores)

    def __repr__(self) -> str:
        detected = written("detection_rate", self.rates["detection_rate"])
        words = [describe(self.conditions), f"detected {detected}", self.chance, *self.doubts]
        return f"<Result: {'; '.join(filter(None, words))}>"

    __str__ = __repr__

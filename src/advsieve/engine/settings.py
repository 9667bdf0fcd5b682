"""The schema of a job's config. An object's own settings are checked against its signature instead."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PositiveInt,
    field_validator,
    model_validator,
)

from advsieve.arguments import Schema, validate
from advsieve.attacks.adversarial_training import Adversary
from advsieve.distributed.settings import TrainerSettings
from advsieve.errors import require
from advsieve.evaluation.calibration import images_needed
from advsieve.pixels import Pixels
from advsieve.training.classification import Augmentation
from advsieve.training.task import Recipe
from advsieve.workdir import absolute

FRACTION = re.compile(r"(-?\d*\.?\d+)\s*/\s*([1-9]\d*\.?\d*)")
NUMERIC_SECTIONS = ("attack", "fit_attack", "detector", "fpr", "shares")
USUAL_QUALITY = 90

OBJECT = "_object_"
"""The key under which a section holds the object that a Python caller gave for it."""

Node = Annotated[
    dict[str, Any], PlainSerializer(lambda node: {key: node[key] for key in node if key != OBJECT})
]
UserPath = Annotated[Path, AfterValidator(absolute)]
Scale = Literal["small", "paper"]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Share = Annotated[float, Field(ge=0, le=1)]


class Shares(Schema):
    fit: Share
    calibration: Share
    evaluation: Share

    @model_validator(mode="after")
    def check_sum(self) -> Self:
        total = self.fit + self.calibration + self.evaluation
        require(total <= 1 + 1e-9, f"they add up to {total:g}. Lower one, so that they make at most 1")
        return self


class Samples(Schema):
    fit: PositiveInt | None = None
    calibration: PositiveInt | None = None
    evaluation: PositiveInt | None = None
    per_kind: PositiveInt | None = None


class Upload(Schema):
    """The kind of file that clean and attacked images are saved as before anything judges them."""

    size: Literal["input", "own"] = "input"
    format: Literal["png", "jpeg", "webp"] = "png"
    quality: Annotated[int, Field(ge=1, le=100)] | None = None
    longest_side: Annotated[int, Field(ge=8, le=4096)] = 1024

    @model_validator(mode="after")
    def settle_quality(self) -> Self:
        require(
            self.is_lossy or self.quality is None,
            "a PNG has no quality. Also give upload.format=jpeg or upload.format=webp",
        )
        if self.is_lossy and self.quality is None:
            object.__setattr__(self, "quality", USUAL_QUALITY)
        return self

    @property
    def is_lossy(self) -> bool:
        return self.format != "png"

    @property
    def is_plain(self) -> bool:
        """Whether saving leaves the model's input as it is."""
        return self.size == "input" and not self.is_lossy

    def __str__(self) -> str:
        name = {"png": "PNG", "jpeg": f"JPEG {self.quality}", "webp": f"WebP {self.quality}"}[self.format]
        return f"{name} at {self.size} size"


def read_fractions(value: Any) -> Any:
    """Turn each `8/255` into a number."""
    if isinstance(value, dict):
        return {key: read_fractions(inner) for key, inner in value.items()}
    match = FRACTION.fullmatch(value) if isinstance(value, str) else None
    return float(match[1]) / float(match[2]) if match else value


class ModelSettings(Schema):
    """The keys of a model's config that are not arguments of its `_target_`."""

    name: str | None = None
    checkpoint: UserPath | None = None
    checkpoint_key: str | None = None
    pretrained: str | None = None
    retrain: bool | None = None
    arguments: Node | None = None
    mean: list[float] | float | None = None
    std: list[Annotated[float, Field(gt=0)]] | Annotated[float, Field(gt=0)] | None = None
    training: Recipe
    augmentation: Augmentation
    adversary: Annotated[Adversary | None, BeforeValidator(read_fractions)] = None


class Settings(Schema):
    dataset: Node
    model: Node
    attack: Node
    detector: Node
    trainer: TrainerSettings
    fit_attack: Node | None = None
    fit_model: Node | None = None
    source_model: Node | None = None
    pixels: Pixels
    upload: Upload
    fpr: float
    seed: Seed
    split_seed: Seed
    shares: Shares
    samples: Samples
    skip_evaluation: NonNegativeInt
    calibrate_on: Literal["unseen", "train"]
    report_on: Literal["evaluation", "validation"]
    controls: Literal["auto", "all", "none"]
    record_entropy: bool
    allow_misfit: bool
    scale: Scale
    study: Annotated[str, Field(min_length=1, max_length=250)]
    workdir: UserPath
    data_root: UserPath
    export: UserPath | None

    @field_validator("fpr")
    @classmethod
    def check_fpr(cls, fpr: float) -> float:
        images_needed(fpr)
        return fpr


def read_settings(config: Node) -> Settings:
    numeric = {key: read_fractions(config[key]) for key in NUMERIC_SECTIONS if key in config}
    # A shorthand, which the configs that have such a setting refer to.
    config = {key: value for key, value in config.items() if key != "bit_depth"}
    settings: Settings = validate(Settings, config | numeric, "")
    return settings

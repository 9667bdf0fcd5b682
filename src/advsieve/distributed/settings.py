"""The schema of the `trainer` config."""

from typing import Literal

from pydantic import PositiveInt

from advsieve.arguments import Schema


class TrainerSettings(Schema):
    accelerator: Literal["auto", "cpu", "gpu"]
    devices: Literal["auto", "all"] | PositiveInt
    precision: Literal["auto", "32-true", "bf16-mixed"]

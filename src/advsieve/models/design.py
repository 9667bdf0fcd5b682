"""All that is needed to build a target, short of its weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field
from safetensors.torch import load_file

from advsieve.errors import InputError, first_line, require
from advsieve.models.target import Target
from advsieve.models.tuned import TunedModel
from advsieve.spec import ObjectSpec


@dataclass(frozen=True)
class TargetDesign:
    network: ObjectSpec
    mean: list[float]
    std: list[float]
    behaviour: Annotated[str, Field(exclude=True)] = ""
    """For a user's class, what it was seen to do. That is part of cache keys, and is not stored."""

    def build(self) -> Target:
        return Target(self.network.build(), self.mean, self.std).eval()

    def load(self, weights: Path) -> Target:
        """Build the target with the weights that advsieve stored for it."""
        target = self.build()
        target.network.load_state_dict(load_file(weights))
        return target

    def check_fit(self, shape: tuple[int, ...], classes: int) -> None:
        """Refuse a model that cannot take such images, or that has another number of classes."""
        misfit = f"The model {self.network.target} does not fit this data set"
        target, blank = self.build(), torch.zeros(2, *shape)
        try:
            with torch.no_grad():
                logits = target(blank)
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"{misfit}'s {' x '.join(map(str, shape))} images: {first_line(error)} "
                "Choose another model, or for a folder set dataset.size and dataset.channels."
            ) from error
        require(
            logits.shape == (2, classes),
            f"{misfit}: it must return {classes} logits an image, but for two images it returns "
            f"{tuple(logits.shape)}. Choose another model, or for a folder list the model's classes as "
            "dataset.classes. Of several outputs, the first is taken for the logits.",
        )
        TunedModel(target).probe(blank)

"""The contract that every detector keeps."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor, nn

from advsieve.arithmetic import exact
from advsieve.defaults import Configurable
from advsieve.errors import NotRunError, require
from advsieve.memory import batch_size, within_memory
from advsieve.models.tuned import TunedModel
from advsieve.pixels import as_float, check_images
from advsieve.rows import Rows, Selection, batches
from advsieve.training.classification import Augmentation
from advsieve.training.task import Recipe, TrainingTask

MORE_FIT_IMAGES = "Add images, or raise shares.fit or samples.fit."
NO_GRADIENT = re.compile("requires grad|automatic differentiation")

Pair = tuple[Tensor, Tensor]
"""The features of clean images, and those of their attacked versions in the same order."""


def bridged(value: Tensor, stand_in: Tensor) -> Tensor:
    """Return `value` as floats, with the gradient of `stand_in` (BPDA, Athalye et al. 2018)."""
    return as_float(value).detach() + (stand_in - stand_in.detach()) if stand_in.requires_grad else value


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a detector must be given. The pipeline computes nothing else for it."""

    target: bool = False
    clean_images: bool = False
    adversarial_images: bool = False
    training: bool = False
    """It calls `FitData.train`, so `fit` runs on every rank."""
    fewest_images: int = 0
    """In the fit part, of which a fifth is for validation."""
    every_class: bool = False
    """There must be fit images of every class that has any images."""
    training_split: bool = False
    """It has a `prepare`, which runs once for all attacks."""
    changes_target: bool = False
    """`prepare` trains the target, and the result is the model that is attacked."""
    files: bool = False
    """`fit` reads `Detector.files`, so their content is part of its cache key."""

    @property
    def fitting(self) -> bool:
        """Whether `Detector.fit` is called."""
        return self.clean_images or self.adversarial_images or self.files


@dataclass(frozen=True)
class Examples:
    """Source images, and for a detector that needs them, the attack's output for each.

    Attributes:
        clean: The source images.
        labels: Their classes.
        attacked: The attack's output for each, whether it worked or not.
        success: For each, whether it worked.
    """

    clean: Rows
    labels: Tensor
    attacked: Rows | None = None
    success: Tensor | None = None

    def pairs(self) -> tuple[Rows, Rows]:
        """Return the clean images whose attack worked, and those attacks in the same order."""
        assert self.attacked is not None, "The detector must declare Needs(adversarial_images=True)."
        assert self.success is not None
        positions = self.success.nonzero().flatten()
        if len(positions) < 2:
            raise NotRunError(
                f"This detector learns from attacks that worked, and {len(positions)} of {len(self.clean)} "
                f"images have one. {MORE_FIT_IMAGES} A stronger fit_attack may do too."
            )
        return Selection(self.clean, positions), Selection(self.attacked, positions)


class FitData(Protocol):
    """All that a detector may see while it is fitted. Choices are made on `validation` alone."""

    fit: Examples
    validation: Examples
    seed: int

    def precompute(self, function: Callable[[Tensor], Tensor], rows: Rows) -> Rows:
        """Return `function` of every row, computed once and kept on disk until fitting ends."""

    def train(self, network: nn.Module, task: TrainingTask, recipe: Recipe) -> None:
        """Train `network` in place through Lightning."""


@dataclass(frozen=True)
class TrainingData:
    """What `Detector.prepare` learns from.

    Attributes:
        images, labels: The target's training split.
        augmentation: That of the target's own training.
        target: A private copy that may be trained.
        train: Trains a network in place, as `FitData.train` does.
    """

    images: Rows
    labels: Tensor
    augmentation: Augmentation
    target: nn.Module
    train: Callable[[nn.Module, TrainingTask, Recipe], None]


class Detector(Configurable, nn.Module, ABC):
    """A subclass gives `measure`, and `fit` if it learns. What it learns must be in `state_dict`."""

    needs = Needs()
    boundary: float | None = None
    """For a detector that is a classifier, the score at which its probability is one half."""
    fitted_on_harmless_changes = False
    own_attacks: Sequence[str] = ()
    """The names of the attacks that it crafts for itself while it is fitted."""
    files: Sequence[Path] = ()
    target: TunedModel

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("device_marker", torch.empty(0), persistent=False)

    @property
    def device(self) -> torch.device:
        """Where its weights are, even if it has none."""
        return self.get_buffer("device_marker").device

    def attach(self, target: TunedModel) -> None:
        """Take the target, and build what depends on its shape. Called first, if `needs.target`."""
        self.target = target

    def prepare(self, data: TrainingData) -> None:
        """Learn from the target's training split, before any attack. Called if `needs.training_split`."""

    def fit(self, data: FitData) -> None:
        """Learn from `data`. Called only if `needs` asks for images."""

    @abstractmethod
    def measure(self, images: Tensor) -> Tensor:
        """Return the scores of one batch, which is on `self.device` and is uint8 or float in [0, 1]."""

    def smooth_score(self, images: Tensor) -> Tensor:
        """Return `measure` with whatever gradient it has, for adaptive attacks.

        A step of `measure` that has none can be given a smooth stand-in with `bridged`.
        """
        try:
            with exact(self.device):
                return self.eval().measure(self.delivered(images)).to(images.device)
        except RuntimeError as error:
            # Only torch's refusal to leave autograd, as for NumPy, means that there is no gradient.
            if not NO_GRADIENT.search(str(error)):
                raise
            return self.score(images)

    def view(self, images: Tensor) -> Tensor | None:
        """Return the maps that it looks at, if any: of one or three channels, in any range."""
        return None

    def image_statistics(self, images: Tensor) -> dict[str, Tensor]:
        """Return named numbers, one an image. With `record_entropy=true` the report holds their means."""
        return {}

    def reduced_images(self, images: Tensor) -> Tensor | None:
        """Return what it compares `images` with, if anything, for `record_entropy`'s value histograms."""
        return None

    def delivered(self, images: Tensor) -> Tensor:
        """Return `images` where `measure` takes them. A detector that starts on the CPU can leave them."""
        return images.to(self.device)

    def images_at_once(self, images: Tensor) -> int:
        """Return the most of such `images` that one call of `measure` is given."""
        return batch_size(images, self.device)

    @torch.no_grad()
    def collect(self, function: Callable[[Tensor], Tensor], rows: Rows) -> Tensor:
        """Return `function` of all rows, in the CPU's memory: for features far smaller than a network's."""

        def in_batches() -> Tensor:
            size = self.images_at_once(rows[torch.arange(1)])
            return torch.cat([function(batch.to(self.device)).cpu() for batch in batches(rows, size)])

        with exact(self.device):
            return within_memory(self.device, in_batches)

    def pair_features(self, examples: Examples, function: Callable[[Tensor], Tensor]) -> Pair:
        """Return `function` of the clean and of the attacked images of `examples` whose attack worked."""
        clean, adversarial = examples.pairs()
        return self.collect(function, clean), self.collect(function, adversarial)

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Take back what `state_dict` returned after fitting. Buffers take the size that they had then."""
        for name, buffer in self.named_buffers():
            if name in state:
                buffer.resize_(state[name].shape)
        self.load_state_dict(state)

    @torch.no_grad()
    def score(self, images: Tensor) -> Tensor:
        """Return one float64 number an image, on the device of `images`. Higher is more suspicious."""
        check_images(images)
        if not len(images):
            return torch.empty(0, dtype=torch.float64, device=images.device)
        self.eval()

        def in_batches() -> Tensor:
            parts = images.detach().split(self.images_at_once(images))
            return torch.cat([self.measure(self.delivered(part)) for part in parts])

        with exact(self.device):
            scores = within_memory(self.device, in_batches).to(images.device).double()
        name = type(self).__name__
        require(scores.shape == (len(images),), f"{name}.measure must return one number an image.")
        require(scores.isfinite().all(), f"{name} gave a score that is NaN or infinite.")
        return scores

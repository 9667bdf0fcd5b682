"""The detector of Yin et al.: local histogram equalisation, a high-pass filter, and a ResNet."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from advsieve.arguments import AtLeastTwo, Count, checked
from advsieve.defaults import DataInfo
from advsieve.detectors.base import Detector, FitData, Needs, bridged
from advsieve.errors import InputError, first_line, require
from advsieve.features import (
    Filter,
    global_histogram_equalize,
    high_pass,
    local_histogram_equalize,
    tiled_histogram_equalize,
)
from advsieve.features.equalization import soft_equalize
from advsieve.models import ResNet20, timm_network
from advsieve.pixels import as_float
from advsieve.training.pairs import separate_pairs
from advsieve.training.task import Recipe, TrainingTask

TRAINING = Recipe(
    optimizer="adamw", learning_rate=0.005, epochs=8, batch_size=32, weight_decay=0.01, warmup=0.1
)


class LHEResNet(Detector):
    """A network's logit for "adversarial", from equalised and high-pass filtered images.

    Yin et al., "Adversarial Examples Detection with Enhanced Image Difference Features based on Local
    Histogram Equalization". A job chooses `window`, `cutoff`, `backbone` and `training` by data set.

    Args:
        channels, size: The images' channels and side. A job gives these.
        window: The side of the equalisation's window or tile, in pixels.
        cutoff: The filter's cut-off, in frequency bins.
        training: The network's recipe. Its batch size counts pairs.
        equalization: `local`, `tiled` (CLAHE), `global` or `none`.
        filter: `butterworth`, `gaussian`, `ideal` or `none`.
        magnitude: Whether to drop the sign of the filter's output.
        backbone: `resnet20`, or a timm architecture.
    """

    needs = Needs(adversarial_images=True, training=True)
    boundary = 0.0

    @classmethod
    def for_data(cls, data: DataInfo) -> dict[str, Any]:
        is_small = data.name in ("mnist", "mnist_sample", "cifar10", "cifar100", "svhn")
        # On ImageNet the paper's window and cut-off hold, whatever the model's input size.
        side = 224 if data.name == "imagenet" else data.size
        return {
            "window": max(5, round(0.12 * side)),
            "cutoff": max(1, round(0.25 * side)),
            "backbone": "resnet20" if is_small else "resnet50" if data.name == "imagenet" else "resnet18",
            "training": {
                "learning_rate": 0.005 if is_small else 0.001,
                "epochs": 3 if data.name == "mnist_sample" else 8,
                "batch_size": 32 if is_small else 16,
            },
        }

    @checked
    def __init__(
        self,
        *,
        channels: Count = 3,
        size: Count = 32,
        window: AtLeastTwo = 5,
        cutoff: float = 8,
        training: Recipe = TRAINING,
        equalization: Literal["local", "tiled", "global", "none"] | None = "local",
        filter: Filter | Literal["none"] | None = "butterworth",
        magnitude: bool = False,
        backbone: str = "resnet20",
    ) -> None:
        super().__init__()
        self.window, self.cutoff, self.magnitude, self.recipe = window, cutoff, magnitude, training
        self.equalization = equalization
        self.filter = None if filter == "none" else filter
        highest = size / math.sqrt(2)
        require(
            self.filter is None or 0 < cutoff < highest,
            f"cutoff must be above 0 and below {highest:.1f}, the highest frequency in "
            f"{size}-pixel images, not {cutoff:g}.",
        )
        self.network = (
            ResNet20(channels=channels, classes=1)
            if backbone == "resnet20"
            else timm_network(
                architecture=backbone, channels=channels, classes=1, size=size, stem="small_pooled"
            )
        ).to(memory_format=torch.channels_last)
        try:
            with torch.no_grad():
                self.network.eval()(torch.zeros(1, channels, size, size))
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"{backbone} cannot take {size}-pixel images: {first_line(error)} Choose another backbone."
            ) from error

    def delivered(self, images: Tensor) -> Tensor:
        # The CPU then equalises each batch while a GPU is still busy with the one before.
        return images

    def view(self, images: Tensor) -> Tensor:
        """Return what the network sees."""
        equalised, window = images, self.window
        match self.equalization:
            case "local":
                equalised = local_histogram_equalize(images, window)
            case "tiled":
                equalised = tiled_histogram_equalize(images, window)
            case "global":
                equalised, window = global_histogram_equalize(images), 2 * max(images.shape[2:])
        needs_stand_in = images.requires_grad and equalised is not images
        equalised = equalised.to(self.device)
        if needs_stand_in:
            equalised = bridged(equalised, soft_equalize(images.to(self.device), window))
        features = high_pass(equalised, self.cutoff, self.filter) if self.filter else as_float(equalised)
        return features.abs() if self.magnitude else features

    def stored_features(self, images: Tensor) -> Tensor:
        """Return the `view` of `images` in float16, to be kept during training."""
        return self.view(images).half()

    def fit(self, data: FitData) -> None:
        pairs = [data.fit.pairs(), data.validation.pairs()]
        training, validation = (
            [data.precompute(self.stored_features, rows) for rows in pair] for pair in pairs
        )
        data.train(self.network, TrainingTask(separate_pairs, training, validation), self.recipe)

    def measure(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(self.view(images).contiguous(memory_format=torch.channels_last))
        return logits.flatten()

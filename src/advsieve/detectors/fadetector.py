"""FADetector (Ye et al. 2022). Its code and settings are not public, so the autoencoder is our own."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from advsieve.arguments import Count, Proportion, checked
from advsieve.detectors.base import Detector, FitData, Needs
from advsieve.models.layers import Layer, choose_layer, tap
from advsieve.models.tuned import TunedModel
from advsieve.training.task import Recipe, TrainingTask

TRAINING = Recipe(optimizer="adam", learning_rate=0.003, epochs=10, batch_size=32, warmup=0.05)


class Autoencoder(nn.Module):
    """Gives each image's mean squared error in rebuilding its standardised maps through a narrow code."""

    def __init__(self, channels: int, code: int) -> None:
        super().__init__()
        width = min(256, 4 * channels)
        self.standardise = nn.BatchNorm2d(channels, affine=False, momentum=None)
        self.rebuild = nn.Sequential(
            nn.Conv2d(channels, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, code, 1),
            nn.Conv2d(code, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, channels, 1),
        )

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.standardise(maps.float().contiguous(memory_format=torch.channels_last))
        return functional.mse_loss(self.rebuild(maps).float(), maps, reduction="none").mean((1, 2, 3))


def reconstruct(network: nn.Module, columns: Sequence[Tensor], draws: Tensor | None) -> tuple[Tensor, Tensor]:
    """The share of the variance that is explained stands in for an accuracy."""
    errors = network(columns[0])
    return errors, 1 - errors.detach()


class FADetector(Detector):
    """The error of an autoencoder that has learnt clean images' feature maps, and has seen no attack.

    Ye et al. 2022, "Feature Autoencoder for Detecting Adversarial Examples".

    Args:
        channels, size: The images' channels and side. A job gives these.
        layer: The target's layer whose maps are read: a module's name, or a depth from 0, the first block, to
            1.
        code: The bottleneck's share of that layer's channels.
        training: The autoencoder's recipe.
    """

    needs = Needs(target=True, clean_images=True, training=True)

    @checked
    def __init__(
        self,
        *,
        channels: Count = 3,
        size: Count = 32,
        layer: Layer = 1.0,
        code: Proportion = 0.9,
        training: Recipe = TRAINING,
    ) -> None:
        super().__init__()
        self.shape, self.asked, self.code, self.recipe = (channels, size, size), layer, code, training

    def attach(self, target: TunedModel) -> None:
        super().attach(target)
        self.layer = choose_layer(target, self.asked)
        channels = self.maps(torch.zeros(1, *self.shape)).shape[1]
        self.autoencoder = Autoencoder(channels, max(1, round(self.code * channels)))

    def maps(self, images: Tensor) -> Tensor:
        """Return the chosen layer's output for `images`."""
        return tap(self.target, images, [self.layer], lambda maps: maps)[0]

    def fit(self, data: FitData) -> None:
        training, validation = (
            [data.precompute(self.maps, part.clean)] for part in (data.fit, data.validation)
        )
        data.train(self.autoencoder, TrainingTask(reconstruct, training, validation), self.recipe)

    def measure(self, images: Tensor) -> Tensor:
        return self.autoencoder.forward(self.maps(images))

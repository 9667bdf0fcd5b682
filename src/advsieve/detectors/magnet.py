"""MagNet's detectors (Meng and Chen 2017)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from advsieve.arguments import Count, Natural, NotNegative, Positive, checked
from advsieve.defaults import DataInfo
from advsieve.detectors.base import Detector, FitData, Needs
from advsieve.detectors.sieve.fusion import Evidence
from advsieve.pixels import as_float
from advsieve.randomness import image_generators, seeded
from advsieve.training.task import Recipe, TrainingTask

TRAINING = Recipe(optimizer="adam", learning_rate=0.01, epochs=20, batch_size=32, warmup=0.05)
ERROR_SHARE = 0.5
"""The false positives that the paper allows a reconstruction error, as a share of a divergence's."""


def autoencoder(channels: int, filters: int, *, pooled: bool) -> nn.Sequential:
    """Return the paper's first autoencoder if `pooled`, whose code has half the side, or else its second.

    Its sigmoids are scaled to [-1, 1], as is the image: the same family of functions, far quicker to train.
    """

    def layer(inputs: int = filters, outputs: int = filters) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.Tanh())

    code = [nn.AvgPool2d(2, ceil_mode=True), layer(), layer(), nn.Upsample(scale_factor=2)] if pooled else []
    return nn.Sequential(layer(inputs=channels), *code, layer(), layer(outputs=channels))


def rebuild(network: nn.Module, images: Tensor) -> Tensor:
    """Return the reconstruction in [0, 1], cut to size, since pooling makes an odd side one longer."""
    rebuilt: Tensor = network((2 * images - 1).clone(memory_format=torch.channels_last))
    return (rebuilt[..., : images.shape[2], : images.shape[3]].float() + 1) / 2


def denoise(network: nn.Module, columns: Sequence[Tensor], draws: Tensor | None) -> tuple[Tensor, Tensor]:
    """One less the root of the error stands in for an accuracy."""
    noisy, clean = columns
    errors = (rebuild(network, noisy) - as_float(clean)).square().mean((1, 2, 3))
    return errors, 1 - errors.detach().sqrt()


def jensen_shannon(logits: Tensor, others: Tensor) -> Tensor:
    """Return the Jensen-Shannon divergence between each row's two softmax, in nats."""
    both = torch.stack([logits, others]).double().log_softmax(2)
    middle = both.logsumexp(0) - math.log(2)
    return (both.exp() * (both - middle)).sum(2).mean(0)


class MagNet(Detector):
    """How badly denoising autoencoders rebuild an image, and how far that moves the target's softmax.

    Meng and Chen 2017, "MagNet: a Two-Pronged Defense against Adversarial Examples". The paper flags an image
    if any of these signals passes a threshold of its own. So the score is the rarest signal's: -log of the
    share of clean images that reach it. The reformer is left out, as it changes answers and flags nothing.

    Args:
        channels: The images' channels. A job gives it.
        filters: The width of the autoencoders' layers.
        pooled: Adds the paper's second signal for MNIST, the squared error of an autoencoder that pools.
        noise: The deviation of the Gaussian noise that they learn to remove.
        temperatures: The softmax is compared at each of these.
        training: The autoencoders' recipe.
        seed: For their first weights and the noise.
    """

    needs = Needs(target=True, clean_images=True, training=True, fewest_images=10)

    @classmethod
    def for_data(cls, data: DataInfo) -> dict[str, Any]:
        if data.name in ("mnist", "mnist_sample"):
            return {"pooled": True, "noise": 0.1}
        return {"pooled": False, "noise": 0.025}

    @checked
    def __init__(
        self,
        *,
        channels: Count = 3,
        filters: Count = 3,
        pooled: bool = False,
        noise: NotNegative = 0.025,
        temperatures: tuple[Positive, ...] = (10, 40),
        training: Recipe = TRAINING,
        seed: Natural = 0,
    ) -> None:
        super().__init__()
        self.noise, self.temperatures, self.recipe, self.seed = noise, temperatures, training, seed
        kinds = (False, True) if pooled else (False,)
        with seeded(seed):
            self.autoencoders = nn.ModuleList(autoencoder(channels, filters, pooled=each) for each in kinds)
        self.shares = [ERROR_SHARE] * len(kinds) + [1.0] * len(temperatures)
        self.rarities = nn.ModuleList(Evidence() for _ in self.shares)

    def noisy(self, images: Tensor) -> Tensor:
        """Return `images` with noise, which is drawn once for each, as in the authors' code."""
        draws = image_generators(images, self.seed, "magnet")
        noise = np.stack([draw.standard_normal(images.shape[1:], np.float32) for draw in draws])
        return (as_float(images) + self.noise * torch.from_numpy(noise).to(images.device)).clamp(0, 1)

    def signals(self, images: Tensor) -> Tensor:
        """Return N x signals: the mean absolute error, the pooled mean squared one, and each divergence."""
        images = as_float(images)
        rebuilt = [rebuild(network, images) for network in self.autoencoders]
        errors = [
            (each - images).double().abs().pow(power).mean((1, 2, 3)) for power, each in enumerate(rebuilt, 1)
        ]
        before, after = self.target(images), self.target(rebuilt[-1])
        divergences = [jensen_shannon(before / each, after / each) for each in self.temperatures]
        return torch.stack(errors + divergences, 1)

    def fit(self, data: FitData) -> None:
        training, validation = (
            [data.precompute(self.noisy, part.clean), part.clean] for part in (data.fit, data.validation)
        )
        for network in self.autoencoders:
            data.train(network, TrainingTask(denoise, training, validation), self.recipe)
        for rarity, values in zip(self.rarities, self.collect(self.signals, data.fit.clean).T, strict=True):
            assert isinstance(rarity, Evidence)
            rarity.fit(values)

    def measure(self, images: Tensor) -> Tensor:
        signals = zip(self.rarities, self.signals(images).T, self.shares, strict=True)
        return torch.stack([rarity(values) + math.log(share) for rarity, values, share in signals]).amax(0)

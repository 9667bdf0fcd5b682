"""Trapdoors (Shan et al. 2020): backdoors planted in the target, which attacks tend to fall into."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from advsieve.arguments import AtLeastTwo, Count, Proportion, checked
from advsieve.detectors.base import Detector, FitData, Needs, TrainingData
from advsieve.errors import require
from advsieve.models.layers import Layer, choose_layer, last_hidden, tap
from advsieve.pixels import as_float
from advsieve.rows import Selection
from advsieve.training.classification import Classify
from advsieve.training.task import Recipe, TrainingTask

SIGNATURE_IMAGES = 10_000
"""Triggered images over all classes, though never fewer than 8 a class."""
TRAINING = Recipe(optimizer="adam", learning_rate=0.001, epochs=4, batch_size=64, warmup=0.05)


class Trapdoor(Detector):
    """The cosine similarity of a hidden layer to the signature of the predicted class's trapdoor.

    Shan et al. 2020, "Gotta Catch 'Em All: Using Honeypots to Catch Adversarial Attacks on Neural Networks".
    The target is fine-tuned to give a class for that class's trigger, and is then the model that is attacked.

    Args:
        channels, size, classes: The images' channels and side, and the number of classes. A job gives these.
        patches: The squares of noise in a trigger.
        patch: The side of each, in pixels.
        blend: The trigger's weight where it covers the image.
        share: The share of training images that get a trigger.
        layer: The layer that is read: a module's name, or a depth from 0, the first block, to 1. None is the
            paper's last hidden layer.
        centred: Whether to measure both vectors from the mean of clean images. The paper does not.
        training: The recipe of the fine-tuning.
        seed: It decides the triggers.
    """

    needs = Needs(target=True, training_split=True, changes_target=True, clean_images=True)
    places: Tensor
    patterns: Tensor
    signatures: Tensor
    centre: Tensor

    @checked
    def __init__(
        self,
        *,
        channels: Count = 3,
        size: Count = 32,
        classes: AtLeastTwo = 10,
        patches: Count = 7,
        patch: Count = 3,
        blend: Proportion = 0.1,
        share: Annotated[float, Field(gt=0, lt=1)] = 0.5,
        layer: Layer | None = 0.875,
        centred: bool = True,
        training: Recipe = TRAINING,
        seed: int = 0,
    ) -> None:
        super().__init__()
        require(patch <= size, f"patch must be at most the images' {size} pixels, not {patch}.")
        self.layer, self.centred = layer, centred
        self.blend, self.share, self.recipe = blend, share, training
        generator = torch.Generator().manual_seed(seed)
        corners = torch.randint(size - patch + 1, (2, classes, patches, 1, 1), generator=generator)
        within = torch.arange(patch)
        places = ((corners[0] + within[:, None]) * size + corners[1] + within).flatten(1)
        # By place, so that patches which overlap agree on the pixels that they share.
        noise = [torch.rand(channels, size * size, generator=generator)[:, own] for own in places]
        self.register_buffer("places", places)
        self.register_buffer("patterns", torch.stack(noise))
        self.register_buffer("signatures", torch.empty(0))
        self.register_buffer("centre", torch.empty(0))

    def trigger(self, images: Tensor, classes: Tensor) -> Tensor:
        """Return `images` as floats, each with the trigger of its entry in `classes`."""
        flat, places = as_float(images).flatten(2), self.places[classes, None].expand(-1, images.shape[1], -1)
        blended = (1 - self.blend) * flat.gather(2, places) + self.blend * self.patterns[classes]
        return flat.scatter(2, places, blended).view(images.shape)

    def prepare(self, data: TrainingData) -> None:
        def plant(
            network: nn.Module, columns: Sequence[Tensor], draws: Tensor | None
        ) -> tuple[Tensor, Tensor]:
            assert draws is not None
            images, labels = as_float(data.augmentation(columns[0], draws)), columns[1]
            chosen = draws[:, 3] < self.share
            classes = (draws[:, 3] / self.share * len(self.places)).long().clamp(max=len(self.places) - 1)
            images = torch.where(chosen[:, None, None, None], self.trigger(images, classes), images)
            return Classify(data.augmentation)(network, [images, torch.where(chosen, classes, labels)], None)

        data.train(data.target, TrainingTask(plant, [data.images, data.labels]), self.recipe)

    def hidden(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the layer's channels, averaged over the image, and the logits."""
        if self.layer is None:
            return last_hidden(self.target, images)
        pooled, logits = tap(
            self.target, images, [choose_layer(self.target, self.layer), ""], lambda maps: maps.mean((2, 3))
        )
        return pooled, logits

    def fit(self, data: FitData) -> None:
        count = min(len(data.fit.clean), max(8, SIGNATURE_IMAGES // len(self.places)))
        images = Selection(data.fit.clean, torch.arange(count))

        def signature(label: Tensor) -> Tensor:
            return self.collect(
                lambda part: self.hidden(self.trigger(part, label.expand(len(part))))[0], images
            )

        labels = torch.arange(len(self.places), device=self.device)
        self.signatures = torch.stack([signature(label).mean(0) for label in labels]).to(self.device)
        self.centre = torch.zeros_like(self.signatures[0])
        if self.centred:
            self.centre = self.collect(lambda part: self.hidden(part)[0], images).mean(0).to(self.device)

    def measure(self, images: Tensor) -> Tensor:
        hidden, logits = self.hidden(images)
        return functional.cosine_similarity(
            hidden - self.centre, self.signatures[logits.argmax(1)] - self.centre
        )

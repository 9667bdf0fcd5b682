"""The task of a target: telling classes apart, under the usual augmentation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from advsieve.arguments import Natural, check_fields
from advsieve.pixels import as_float


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Random changes to training images.

    Args:
        shift: The most pixels by which an image moves along each side. The gap is filled with black.
        flip: Whether half of the images are mirrored.
    """

    shift: Natural = 0
    flip: bool = False

    def __post_init__(self) -> None:
        check_fields(self)

    def __call__(self, images: Tensor, draws: Tensor) -> Tensor:
        count, _, height, width = images.shape
        offsets = (draws[:, :2] * (2 * self.shift + 1)).long()
        rows = offsets[:, :1] + torch.arange(height, device=images.device)
        columns = offsets[:, 1:] + torch.arange(width, device=images.device)
        if self.flip:
            columns = torch.where(draws[:, 2:3] < 0.5, columns.flip(1), columns)
        padded = functional.pad(images, [self.shift] * 4).permute(0, 2, 3, 1)
        which = torch.arange(count, device=images.device)
        return padded[which[:, None, None], rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Classify:
    """The cross-entropy objective on columns of images and labels.

    Args:
        augmentation: It applies in training.
        teacher: If given, it returns the logits of the augmented images, whose softmax is learnt in place of
            the labels (Hinton et al. 2015).
        attack: If given, it returns what the network is shown, from the network, the images and their labels.
    """

    augmentation: Augmentation
    teacher: Callable[[Tensor], Tensor] | None = None
    attack: Callable[[nn.Module, Tensor, Tensor], Tensor] | None = None

    def __call__(
        self, network: nn.Module, columns: Sequence[Tensor], draws: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        images, labels = columns
        images = as_float(images if draws is None else self.augmentation(images, draws))
        wanted = labels
        if self.teacher:
            wanted = self.teacher(images).softmax(1)
            labels = wanted.argmax(1)
        logits = network(self.attack(network, images, labels) if self.attack else images)
        return functional.cross_entropy(logits.float(), wanted, reduction="none"), logits.argmax(1) == labels

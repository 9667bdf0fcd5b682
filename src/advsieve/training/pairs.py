"""The task of a detector network: telling the clean from the adversarial features in each pair."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def random_symmetry(images: Tensor, draws: Tensor) -> Tensor:
    """Mirror each image either way, and transpose it if it is square."""
    chosen = (draws < 0.5)[:, :, None, None, None]
    images = torch.where(chosen[:, 0], images.flip(2), images)
    images = torch.where(chosen[:, 1], images.flip(3), images)
    return torch.where(chosen[:, 2], images.mT, images) if images.shape[2] == images.shape[3] else images


def separate_pairs(
    network: nn.Module, columns: Sequence[Tensor], draws: Tensor | None
) -> tuple[Tensor, Tensor]:
    """A pair shares a batch and a symmetry, so the perturbation is all that differs between the classes."""
    features = torch.cat([column.float() for column in columns])
    if draws is not None:
        features = random_symmetry(features, draws.repeat(2, 1))
    clean, adversarial = network(features.contiguous(memory_format=torch.channels_last)).float().view(2, -1)
    losses = (functional.softplus(clean) + functional.softplus(-adversarial)) / 2
    return losses, ((clean <= 0).float() + (adversarial > 0).float()) / 2

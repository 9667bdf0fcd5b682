"""The attacks that sieve makes for itself, and cutting images into the tiles that it learns from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from advsieve.attacks import Mix
from advsieve.detectors.base import FitData
from advsieve.models.tuned import TunedModel
from advsieve.pixels import as_uint8
from advsieve.rows import Rows

TILE = 32


def cut(images: Tensor) -> Tensor:
    """Return the square tiles that fit into each image, as N x tiles x C x side x side."""
    side = min(TILE, *images.shape[2:])
    return images.unfold(2, side, side).unfold(3, side, side).flatten(2, 3).transpose(1, 2)


def first_images(rows: Rows, pixels: int, *, least: int) -> Tensor:
    """Return as many images as hold about that many pixels, and `least` of them if there are."""
    area = rows[torch.arange(1)][0, 0].numel()
    return as_uint8(rows[torch.arange(min(len(rows), max(least, pixels // area)))])


@dataclass(frozen=True)
class AttackedPairs:
    """Clean uint8 images, and the same images after an attack that worked."""

    clean: Tensor
    adversarial: Tensor


def attack_all(
    data: FitData, target: TunedModel, clean: Tensor, attacks: Mapping[str, Any], rounds: int
) -> AttackedPairs:
    """Give each image `rounds` attacks from the mix, away from the class that the target sees in it."""
    made = []
    for number in range(rounds):
        mix = Mix(attacks=attacks, seed=data.seed * rounds + number)

        def craft(images: Tensor, mix: Mix = mix) -> Tensor:
            result = mix(target, images, target.logits(images).argmax(1))
            return torch.where(result.success[:, None, None, None], as_uint8(result.images), images)

        made.append(data.precompute(craft, clean)[torch.arange(len(clean))])
    clean, adversarial = clean.repeat(rounds, 1, 1, 1), torch.cat(made)
    worked = (clean != adversarial).flatten(1).any(1)
    return AttackedPairs(clean[worked], adversarial[worked])

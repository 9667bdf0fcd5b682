"""The attacks that sieve makes for itself, and cutting images into the tiles that it learns from."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from advsieve.attacks import Mix
from advsieve.detectors.base import FitData
from advsieve.models.tuned import TunedModel
from advsieve.pixels import as_uint8
from advsieve.rows import Rows

TILE = 32
ATTACKED_PIXELS = 2_000_000
"""Of the images that are attacked: 1,950 from CIFAR-10, or 40 at 224 x 224. Fewer get several rounds."""
MOST_ROUNDS = 3


def cut(images: Tensor) -> Tensor:
    """Return the square tiles that fit into each image, as N x tiles x C x side x side."""
    side = min(TILE, *images.shape[2:])
    return images.unfold(2, side, side).unfold(3, side, side).flatten(2, 3).transpose(1, 2)


def first_images(rows: Rows, pixels: int, *, least: int) -> Tensor:
    """Return as many images as hold about that many pixels, and `least` of them if there are."""
    area = rows[torch.arange(1)][0, 0].numel()
    return as_uint8(rows[torch.arange(min(len(rows), max(least, pixels // area)))])


def attack_all(
    data: FitData, target: TunedModel, clean: Tensor, attacks: Mapping[str, Any]
) -> tuple[Tensor, Tensor]:
    """Attack the first `clean` images. Return the tiles that a success changed, and the changes."""
    clean, made = first_images(clean, ATTACKED_PIXELS, least=4 * len(attacks)), []
    rounds = min(MOST_ROUNDS, max(1, ATTACKED_PIXELS // clean[:, 0].numel()))
    for number in range(rounds):
        mix = Mix(attacks=attacks, seed=data.seed * rounds + number)

        def craft(images: Tensor, mix: Mix = mix) -> Tensor:
            result = mix(target, images, target.logits(images).argmax(1))
            return torch.where(result.success[:, None, None, None], as_uint8(result.images), images)

        made.append(data.precompute(craft, clean)[torch.arange(len(clean))])
    sources = cut(clean.repeat(rounds, 1, 1, 1)).flatten(0, 1)
    changes = cut(torch.cat(made)).flatten(0, 1).short() - sources
    is_changed = changes.flatten(1).any(1)
    return sources[is_changed], changes[is_changed]

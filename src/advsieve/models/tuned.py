"""The one fast path to a classifier, shared by all attacks and detectors."""

import copy
from itertools import chain

import torch
from torch import Tensor, nn

from advsieve.pixels import as_float, check_layout


def batch_size(images: Tensor, device: torch.device | None = None) -> int:
    """Return how many such images to send through a network at once on `device` (by default their own)."""
    area = images.shape[-2] * images.shape[-1]
    if (device or images.device).type == "cpu":
        return max(4, min(64, 32 * 32 * 32 // area))
    return max(4, min(512, 32 * 224 * 224 // area))


class TunedModel:
    """A frozen snapshot of any classifier of [0, 1] images. The caller's module is never touched."""

    def __init__(self, model: nn.Module) -> None:
        with torch.inference_mode(False):
            self.module = copy.deepcopy(model).float().eval().requires_grad_(False)
        tensors = chain(model.parameters(), model.buffers())
        self.device = next((tensor.device for tensor in tensors), torch.device("cpu"))

    def __call__(self, images: Tensor) -> Tensor:
        """Return logits that can be differentiated with respect to the float `images`."""
        logits: Tensor = self.module(images)
        return logits

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        """Return the unchanged float32 model's logits, on the device of `images`."""
        check_layout(images)
        parts = images.split(batch_size(images, self.device))
        return torch.cat([self.module(as_float(part.to(self.device))) for part in parts]).to(images.device)

    def outline(self, images: Tensor) -> Tensor:
        return self.logits(torch.full((2, *images.shape[1:]), 0.5))


def tune(model: nn.Module | TunedModel) -> TunedModel:
    """Return `model` as a `TunedModel`, building one only if it is not one yet."""
    return model if isinstance(model, TunedModel) else TunedModel(model)

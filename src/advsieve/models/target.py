"""The classifier under attack."""

from collections.abc import Sequence

import torch
from torch import Tensor, fx, nn

from advsieve.models.outputs import as_logits

fx.wrap("as_logits")  # Tracing, which folds batch norms, cannot follow its branches.


class Target(nn.Module):
    """A network behind its normalisation, so that attacks and detectors see plain [0, 1] images.

    Args:
        network: from normalised images to logits.
        mean, std: one number, or one for each channel.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(1, -1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits of `images`, in whatever form the network gives them."""
        return as_logits(self.network((images - self.mean) / self.std))


def as_target(model: nn.Module) -> Target:
    """Return a model of [0, 1] images as a job holds it. A detector knows layers by those names."""
    return model if isinstance(model, Target) else Target(model, [0.0], [1.0])

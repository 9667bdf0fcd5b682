"""What torchattacks is handed in place of the user's model, and the random state that it runs in."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from advsieve.attacks.goal import with_classes
from advsieve.models.tuned import TunedModel
from advsieve.pixels import Pixels
from advsieve.randomness import seeded


class LibraryModel(nn.Module):
    """A `TunedModel` dressed as a module. It is not a submodule, so a stray `.train()` cannot reach it."""

    def __init__(self, model: TunedModel, pixels: Pixels, least_classes: int) -> None:
        super().__init__()
        self.model, self.pixels, self.least_classes = model, pixels, least_classes
        # torchattacks takes its device from the first parameter.
        self.anchor = nn.Parameter(torch.zeros((), device=model.device), requires_grad=False)

    def forward(self, images: Tensor) -> Tensor:
        images = images.float()
        if self.pixels == "uint8":
            # The attack then stops, and picks its best point, by what the saved file would do.
            images = images + ((images * 255).round() / 255 - images).detach()
        return with_classes(self.model(images), self.least_classes)


@contextmanager
def seeded_globally(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators that torchattacks draws from and reseeds, and restore them afterwards."""
    numpy_state = np.random.get_state()
    try:
        # It would also seed the caller's other GPUs, which cannot be restored before CUDA has started.
        with (
            seeded(seed, device),
            patch("torch.cuda.manual_seed_all"),
            patch("torch.cuda.random.manual_seed"),
        ):
            np.random.seed(seed)
            yield
    finally:
        np.random.set_state(numpy_state)

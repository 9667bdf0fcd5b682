"""What torchattacks is handed in place of the user's model, and the random state that it runs in."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from advsieve.models.tuned import TunedModel
from advsieve.pixels import Pixels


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
        logits = self.model(images)
        missing = self.least_classes - logits.shape[1]
        if missing <= 0:
            return logits
        # The DLR losses divide by the gap to the third and fourth logits: supply ones that can never win.
        return torch.cat([logits, (logits.detach().amin(1, keepdim=True) - 1).expand(-1, missing)], dim=1)


@contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """Seed the global generators that torchattacks draws from and reseeds, and restore them afterwards."""
    numpy_state = np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus, device_type="cuda"):
            torch.manual_seed(seed)
            np.random.seed(seed)
            yield
    finally:
        np.random.set_state(numpy_state)

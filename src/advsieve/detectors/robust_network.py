"""The network that `sieve_robust` trains, unless it is given another."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from advsieve.detectors.second_network import backbone
from advsieve.errors import NotRunError
from advsieve.models.timm_models import pretrained_weights


class EnlargingClassifier(nn.Module):
    """A network of timm's with a new last layer, for grey or RGB images in [0, 1] of any size.

    Args:
        name: A timm name.
        side: Smaller images are enlarged to this.
        classes: The number of logits.
    """

    def __init__(self, name: str, side: int, classes: int) -> None:
        super().__init__()
        self.name, self.side = name, side
        self.backbone = backbone(name)
        network: Any = self.backbone.network
        self.head = nn.Linear(network.head_hidden_size, classes)

    def load_pretrained(self) -> None:
        """Take the backbone's weights from the Hugging Face hub."""
        try:
            weights = pretrained_weights(self.name, num_classes=0)
        except NotRunError as error:
            raise NotRunError(
                f"Could not download {self.name} from the Hugging Face hub. Check the connection. Offline, "
                "give robust weights as detector.checkpoint, or train a network from nothing, as with "
                "'detector.network={_target_:advsieve.models.ResNet20}'."
            ) from error
        self.backbone.network.load_state_dict(weights)

    def forward(self, images: Tensor) -> Tensor:
        if (scale := self.side / min(images.shape[2:])) > 1:
            images = functional.interpolate(images, scale_factor=scale, mode="bilinear")
        colour = images.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        logits: Tensor = self.head(self.backbone(colour))
        return logits

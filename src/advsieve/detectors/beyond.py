"""BEYOND, "be your own neighbourhood" (He et al. 2024)."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint as recomputed

from advsieve.arguments import NUMBER, Count, Natural, Proportion, checked
from advsieve.defaults import DataInfo
from advsieve.detectors.base import Detector, FitData, Needs, bridged
from advsieve.detectors.second_network import SecondNetwork
from advsieve.pixels import as_float

DRAWS_A_VIEW = 11
WIDEST_RATIO = 4 / 3
JITTER, HUE_JITTER = 0.4, 0.1
JITTERED_SHARE, GREY_SHARE = 0.8, 0.2


def augmented(images: Tensor, draws: Sequence[float], least_area: float) -> Tensor:
    """Return the view that uniform `draws` choose: SimSiam's crop, mirror, colour jitter and greying."""
    from torchvision.transforms import functional as colour

    area, ratio, top, left, mirror, jitter, grey, hue, brightness, contrast, saturation = draws
    area, ratio = least_area + (1 - least_area) * area, WIDEST_RATIO ** (2 * ratio - 1)
    for axis, share, place in ((2, math.sqrt(area / ratio), top), (3, math.sqrt(area * ratio), left)):
        side = images.shape[axis]
        kept = min(side, math.ceil(side * share))
        images = images.narrow(axis, int(place * (side - kept + 1)), kept)
    if mirror < 0.5:
        images = images.flip(3)
    if jitter < JITTERED_SHARE:
        images = colour.adjust_brightness(images, 1 + JITTER * (2 * brightness - 1))
        images = colour.adjust_contrast(images, 1 + JITTER * (2 * contrast - 1))
        images = colour.adjust_saturation(images, 1 + JITTER * (2 * saturation - 1))
        images = colour.adjust_hue(images, HUE_JITTER * (2 * hue - 1))
    if grey < GREY_SHARE:
        images = colour.rgb_to_grayscale(images)
    return images


class Encoder(SecondNetwork):
    """A second network that sees every image at one `side`, and may run in bfloat16."""

    def __init__(self, name: str, checkpoint: Path | None, side: int, *, bfloat16: bool) -> None:
        super().__init__(name, checkpoint, "detector.checkpoint")
        self.side, self.uses_bfloat16 = side, bfloat16

    def input_sides(self, images: Tensor) -> tuple[int, ...]:
        return self.side, self.side

    def features(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.uses_bfloat16):
            return super().features(images).float()


class BEYOND(Detector):
    """How little an image's augmented views keep the target's class and the image's own embedding.

    He, Yang, Chen, Xu and Ho 2024, "Be Your Own Neighborhood: Detecting Adversarial Examples by the
    Neighborhood Relations Built on Self-Supervised Learning". As in the authors' code, a view's consistency
    is a weighted sum of two cosines, and the score is one less the consistency at a fixed rank. The linear
    head is fitted to the target's logits, so it needs no labels and no attacks.

    Args:
        network: A self-supervised network of timm's.
        checkpoint: A local file with the weights of `network`, in place of those on the Hugging Face hub.
        side: Every view is resized to this.
        views: How many there are. They are drawn once, so an image always gets the same score.
        quorum: The share of the views that must be consistent. The paper's is the 20th of 50.
        label_weight: That of the cosine between a view's logits and the target's class. The rest goes to the
            cosine between the view's embedding and the image's.
        least_area: The smallest share of the image that a crop keeps. The paper's is 0.2.
        precision: Of the network. `bfloat16` is some three times faster on a device with instructions for
            it, but its scores differ slightly between machines.
        seed: For the views.
    """

    draws: Tensor

    @classmethod
    def for_data(cls, data: DataInfo) -> dict[str, Any]:
        return {"side": 112 if data.size <= 112 else 224}

    @checked
    def __init__(
        self,
        *,
        network: str = "vit_small_patch14_dinov2.lvd142m",
        checkpoint: Path | None = None,
        side: Count = 112,
        views: Count = 50,
        quorum: Proportion = 0.4,
        label_weight: Annotated[float, Field(ge=0, le=1), NUMBER] = 0.8,
        least_area: Proportion = 0.8,
        precision: Literal["float32", "bfloat16"] = "float32",
        seed: Natural = 0,
    ) -> None:
        super().__init__()
        self.encoder = Encoder(network, checkpoint, side, bfloat16=precision == "bfloat16")
        self.files = self.encoder.files
        self.needs = Needs(target=True, clean_images=True, fewest_images=10, files=bool(self.files))
        self.rank, self.label_weight, self.least_area = (
            max(1, round(quorum * views)),
            label_weight,
            least_area,
        )
        generator = torch.Generator().manual_seed(seed)
        self.register_buffer("draws", torch.rand(views, DRAWS_A_VIEW, generator=generator))

    def fit(self, data: FitData) -> None:
        self.encoder.fit(self, data.fit.clean)

    def consistency(self, images: Tensor, draws: Sequence[float], classes: Tensor, own: Tensor) -> Tensor:
        """Return how well one view of each image agrees with its target's class and its `own` embedding."""
        features = self.encoder.features(augmented(images, draws, self.least_area))
        logits = functional.linear(features, self.encoder.weight, self.encoder.bias)
        of_label = functional.normalize(logits).gather(1, classes[:, None])[:, 0]
        return torch.lerp(functional.cosine_similarity(features, own), of_label, self.label_weight)

    def measure(self, images: Tensor) -> Tensor:
        images = as_float(images)
        classes, own = self.target(images.detach()).argmax(1), self.encoder.features(images)
        # The activations of all views would not fit in memory, so a backward pass computes each again.
        views = [
            recomputed(self.consistency, images, draws, classes, own, use_reentrant=False)
            for draws in self.draws.tolist()
        ]
        best = torch.stack(views, 1).topk(self.rank).values
        # An attack must raise every view of the quorum, and the gradient of the last would raise just one.
        return 1 - bridged(best[:, -1], best.mean(1))

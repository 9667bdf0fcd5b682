"""Feature squeezing (Xu, Evans and Qi 2018)."""

from typing import Any

import torch
from torch import Tensor

from advsieve.arguments import Count, Positive, checked
from advsieve.defaults import DataInfo
from advsieve.detectors.base import Detector, Needs, bridged
from advsieve.errors import require
from advsieve.features import median_smooth, non_local_means, reduce_bit_depth
from advsieve.features.bit_depth import BitDepth
from advsieve.pixels import as_float


class FeatureSqueezing(Detector):
    """The largest L1 distance between the target's softmax on the image and on a squeezed copy.

    Xu, Evans and Qi 2018, "Feature Squeezing: Detecting Adversarial Examples in Deep Neural Networks". A
    squeezer whose setting is None is left out. A job chooses them by data set.

    Args:
        bits: The reduced bit depth.
        median: The side of a median filter.
        non_local: The search window, patch and strength of non-local means.
    """

    needs = Needs(target=True)

    @classmethod
    def for_data(cls, data: DataInfo) -> dict[str, Any]:
        if data.name in ("mnist", "mnist_sample"):
            return {"bits": 1, "median": 2, "non_local": None}
        if data.name in ("cifar10", "cifar100", "svhn"):
            return {"bits": 6, "median": None, "non_local": (13, 3, 2)}
        return {"bits": 5, "median": 2, "non_local": (11, 3, 4)}

    @checked
    def __init__(
        self,
        *,
        bits: BitDepth | None = 5,
        median: Count | None = 2,
        non_local: tuple[Count, Count, Positive] | None = (11, 3, 4),
    ) -> None:
        super().__init__()
        require(bits or median or non_local, "Set at least one of bits, median and non_local.")
        self.bits, self.median, self.non_local = bits, median, non_local

    def measure(self, images: Tensor) -> Tensor:
        squeezed = []
        if self.bits:
            squeezed.append(bridged(reduce_bit_depth(images, self.bits), images))
        if self.median:
            squeezed.append(median_smooth(images, self.median))
        if self.non_local:
            squeezed.append(bridged(non_local_means(images, *self.non_local), images))
        # The fast path refuses to be differentiated if the model gives no gradient.
        logits = self.target.logits if images.requires_grad else self.target
        original, *others = (logits(as_float(copy)).double().softmax(1) for copy in (images, *squeezed))
        return (torch.stack(others) - original).abs().sum(2).amax(0)

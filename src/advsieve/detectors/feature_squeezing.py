"""Feature squeezing (Xu, Evans and Qi 2018)."""

import torch
from torch import Tensor

from advsieve.detectors.base import Detector, Needs, bridged
from advsieve.errors import require
from advsieve.features import median_smooth, non_local_means, reduce_bit_depth
from advsieve.features.arguments import check_bit_depth, check_window


class FeatureSqueezing(Detector):
    """The largest L1 distance between the target's softmax on the image and on a squeezed copy.

    A squeezer whose setting is None is left out. `non_local` is its search window, patch and strength.
    """

    needs = Needs(target=True)

    def __init__(
        self, *, bits: int | None, median: int | None, non_local: tuple[int, int, float] | None
    ) -> None:
        super().__init__()
        require(bits or median or non_local, "Set at least one of bits, median and non_local.")
        if bits is not None:
            check_bit_depth(bits)
        if median is not None:
            check_window(median)
        require(non_local is None or min(non_local) > 0, f"non_local must be above 0, not {non_local}.")
        self.bits, self.median, self.non_local = bits, median, non_local

    def measure(self, images: Tensor) -> Tensor:
        squeezed = [bridged(reduce_bit_depth(images, self.bits), images)] if self.bits else []
        squeezed += [median_smooth(images, self.median)] if self.median else []
        squeezed += [bridged(non_local_means(images, *self.non_local), images)] if self.non_local else []
        original, *others = (self.target.logits(copy).double().softmax(1) for copy in (images, *squeezed))
        return (torch.stack(others) - original).abs().sum(2).amax(0)

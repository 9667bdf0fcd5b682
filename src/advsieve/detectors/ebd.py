"""The entropy-based detector of Ryu and Choi."""

from abc import abstractmethod
from typing import Any

from torch import Tensor

from advsieve.arguments import checked
from advsieve.defaults import DataInfo
from advsieve.detectors.base import Detector
from advsieve.features import entropy, entropy_difference, reduce_bit_depth
from advsieve.features.bit_depth import BitDepth
from advsieve.pixels import as_float


class EntropyDetector(Detector):
    """Compares an image's entropy with that of its `transform`, and shows the report both."""

    @abstractmethod
    def transform(self, images: Tensor) -> Tensor:
        """Return the altered `images`, as floats in [0, 1]."""

    def view(self, images: Tensor) -> Tensor:
        return as_float(images) - self.transform(images)

    def image_statistics(self, images: Tensor) -> dict[str, Tensor]:
        return {"entropy_before": entropy(images), "entropy_after": entropy(self.transform(images))}

    def reduced_images(self, images: Tensor) -> Tensor:
        return self.transform(images)


class EBD(EntropyDetector):
    """The entropy-based detector: how much an image's entropy changes when its bit depth is reduced.

    Ryu and Choi, "Detection of adversarial attacks based on differences in image entropy". It responds to
    values that lie between grey levels, so on 8-bit photographs it is at chance.

    Args:
        bit_depth: The reduced depth, from 1 to 7. A job on MNIST takes 6.
    """

    @classmethod
    def for_data(cls, data: DataInfo) -> dict[str, Any]:
        return {"bit_depth": 6 if data.name in ("mnist", "mnist_sample") else 7}

    @checked
    def __init__(self, *, bit_depth: BitDepth = 7) -> None:
        super().__init__()
        self.bit_depth = bit_depth

    def measure(self, images: Tensor) -> Tensor:
        return entropy_difference(images, self.bit_depth)

    def transform(self, images: Tensor) -> Tensor:
        return reduce_bit_depth(images, self.bit_depth)

    def images_at_once(self, images: Tensor) -> int:
        return len(images)

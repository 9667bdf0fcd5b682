"""The EBD paper's ablation: the change in entropy under other transforms than bit-depth reduction."""

from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn

from advsieve.arguments import Count, Positive, checked
from advsieve.detectors.base import FitData, Needs
from advsieve.detectors.ebd import EntropyDetector
from advsieve.errors import require
from advsieve.features import deflect_pixels, entropy, float_non_local_means, median_smooth
from advsieve.models.weights import load_weights, read_checkpoint
from advsieve.pixels import as_float
from advsieve.spec import ObjectSpec


class TransformedEBD(EntropyDetector):
    """EBD with another `transform`, as in the ablation of Ryu and Choi."""

    sign: ClassVar[int] = -1
    """A transform with float output makes nearly all values distinct, which changes a float attack least."""

    def measure(self, images: Tensor) -> Tensor:
        return self.sign * (entropy(images) - entropy(self.transform(images))).abs()


class MedianEBD(TransformedEBD):
    """How much an image's entropy changes under a median filter (Ryu and Choi).

    Args:
        window: The filter's side, in pixels.
    """

    sign = 1

    @checked
    def __init__(self, *, window: Count = 2) -> None:
        super().__init__()
        self.window = window

    def transform(self, images: Tensor) -> Tensor:
        return median_smooth(images, self.window)


class NonLocalEBD(TransformedEBD):
    """How little an image's entropy changes under non-local means (Ryu and Choi).

    Args:
        search: The side of the window in which similar patches are sought.
        patch: The side of a patch.
        strength: The amount of noise to remove, in grey levels.
    """

    @checked
    def __init__(self, *, search: Count = 11, patch: Count = 3, strength: Positive = 25) -> None:
        super().__init__()
        self.settings = search, patch, strength

    def transform(self, images: Tensor) -> Tensor:
        return float_non_local_means(images, *self.settings)


class DeflectionEBD(TransformedEBD):
    """How little an image's entropy changes under pixel deflection (Ryu and Choi).

    Args:
        deflections: How many pixels are replaced.
        window: How far away, along each side, a replacement may come from.
        sigma: The noise level that wavelet denoising assumes, where pixels span [0, 1].
        seed: With the image itself, it decides which pixels are drawn.
    """

    @checked
    def __init__(
        self, *, deflections: Count = 200, window: Count = 10, sigma: Positive = 0.04, seed: int = 0
    ) -> None:
        super().__init__()
        self.settings = deflections, window, sigma, seed

    def transform(self, images: Tensor) -> Tensor:
        return deflect_pixels(images, *self.settings)


class PurifierEBD(TransformedEBD):
    """How little an image's entropy changes under the user's purifier, such as NRP (Ryu and Choi).

    Args:
        network: The config of a module from images in [0, 1] to such images: its `_target_` and arguments.
        checkpoint: Its weights, as safetensors or a state dict.
    """

    needs = Needs(files=True)

    @checked
    def __init__(self, *, network: dict[str, Any], checkpoint: Path) -> None:
        super().__init__()
        self.purifier: nn.Module = ObjectSpec.checked("detector.network", network).build()
        self.files = [checkpoint.expanduser()]

    def fit(self, data: FitData) -> None:
        load_weights(self.purifier, read_checkpoint(self.files[0]), f"The checkpoint {self.files[0]}")

    def transform(self, images: Tensor) -> Tensor:
        purified: Tensor = self.purifier(as_float(images))
        require(
            purified.shape == images.shape, "The purifier must return images of the shape that it is given."
        )
        return purified.clamp(0, 1)

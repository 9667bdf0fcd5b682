"""SpectralDefense (Harder et al. 2021), in its black-box form."""

import torch
from torch import Tensor

from advsieve.arguments import checked
from advsieve.detectors.base import Detector, FitData, Needs
from advsieve.detectors.classifiers import Logistic
from advsieve.pixels import as_float


class SpectralDefense(Detector):
    """Logistic regression on the magnitudes of each channel's Fourier transform.

    Harder et al. 2021, "SpectralDefense: Detecting Adversarial Attacks on CNNs in the Fourier Domain".

    Args:
        logarithm: Whether to use the magnitudes' logarithms.
    """

    needs = Needs(adversarial_images=True)
    boundary = 0.0

    @checked
    def __init__(self, *, logarithm: bool = False) -> None:
        super().__init__()
        self.logarithm, self.classifier = logarithm, Logistic()

    def features(self, images: Tensor) -> Tensor:
        """Return what the classifier sees of `images`."""
        # A real image's other half of the spectrum repeats these magnitudes.
        magnitudes: Tensor = torch.fft.rfft2(as_float(images), norm="ortho").abs().flatten(1)
        return (magnitudes + 1e-3).log() if self.logarithm else magnitudes

    def view(self, images: Tensor) -> Tensor:
        spectrum: Tensor = torch.fft.fftshift(torch.fft.fft2(as_float(images), norm="ortho"), (2, 3))
        return (spectrum.abs() + 1e-3).log()

    def fit(self, data: FitData) -> None:
        self.classifier.fit(
            *(self.pair_features(part, self.features) for part in (data.fit, data.validation))
        )

    def measure(self, images: Tensor) -> Tensor:
        return self.classifier.forward(self.features(images))

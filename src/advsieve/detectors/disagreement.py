"""A second network's opinion: an attack changes the target's answer, and mostly no other network's."""

from pathlib import Path

from torch import Tensor

from advsieve.arguments import checked
from advsieve.detectors.base import Detector, FitData, Needs
from advsieve.detectors.second_network import SecondNetwork, divergence
from advsieve.pixels import as_float


class Disagreement(Detector):
    """The symmetric Kullback-Leibler divergence between the target's softmax and a second network's.

    It needs no attacks and no labels. An attacker who knows the second network fools both.

    Args:
        network: A pretrained network of timm's, or `auto` for a small one that differs from the target.
        checkpoint: A local file with the weights of `network`, in place of those on the Hugging Face hub.
    """

    @checked
    def __init__(self, *, network: str = "auto", checkpoint: Path | None = None) -> None:
        super().__init__()
        self.second_network = SecondNetwork(network, checkpoint, "detector.checkpoint")
        self.files = self.second_network.files
        self.needs = Needs(target=True, clean_images=True, fewest_images=10, files=bool(self.files))

    def fit(self, data: FitData) -> None:
        self.second_network.fit(self, data.fit.clean)

    def measure(self, images: Tensor) -> Tensor:
        return divergence(self.target(as_float(images)), self.second_network(images))

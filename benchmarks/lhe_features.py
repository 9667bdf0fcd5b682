"""LHE-ResNet's front end without its network, whose training would take the same time in any script."""

from advsieve.detectors import Detector
from advsieve.features import high_pass, local_histogram_equalize


class LHEFeatures(Detector):
    def __init__(self, window: int, cutoff: float):
        super().__init__()
        self.window, self.cutoff = window, cutoff

    def measure(self, images):
        features = high_pass(local_histogram_equalize(images, self.window), self.cutoff, "butterworth")
        return features.flatten(1).std(1)

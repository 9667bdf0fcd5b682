"""The target's own doubt (Hendrycks and Gimpel 2017)."""

from torch import Tensor

from advsieve.detectors.base import Detector, Needs


class MaxSoftmax(Detector):
    """One less the target's top probability. It has no settings, and fits nothing.

    Hendrycks and Gimpel 2017, "A Baseline for Detecting Misclassified and Out-of-Distribution Examples in
    Neural Networks".
    """

    needs = Needs(target=True)

    def measure(self, images: Tensor) -> Tensor:
        # The sum of the others, since 1 - p rounds to 0 and loses its gradient where the target is sure.
        return self.target.logits(images).double().softmax(1).sort(1).values[:, :-1].sum(1)

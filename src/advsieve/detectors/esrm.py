"""Steganalysis as a detector (Liu et al. 2019): ESRM, and its small sibling ESPAM."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from advsieve.arguments import Count, Natural, checked
from advsieve.detectors.base import Detector, FitData, Needs
from advsieve.detectors.classifiers import FisherEnsemble
from advsieve.features import spam_features, srm_features
from advsieve.models.tuned import isolated
from advsieve.pixels import as_float
from advsieve.randomness import image_generators


class ESRM(Detector):
    """Fisher discriminants on residual co-occurrences, weighted by each pixel's chance of being modified.

    Liu et al. 2019, "Detection Based Defense Against Adversarial Examples from the Steganalysis Point of
    View".

    Args:
        model: The features: `srm`, or `spam` for the small ESPAM.
        classes_tried: The weights come from the gradients towards this many random classes. With 0, all
            pixels weigh the same and the target is not needed.
        learners: The number of discriminants.
        seed: With the image itself, it decides which classes are tried.
    """

    boundary = 0.0

    @checked
    def __init__(
        self,
        *,
        model: Literal["srm", "spam"] = "srm",
        classes_tried: Natural = 3,
        learners: Count = 100,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.needs = Needs(adversarial_images=True, target=classes_tried > 0)
        self.count = {"srm": srm_features, "spam": spam_features}[model]
        self.classes_tried, self.learners, self.seed = classes_tried, learners, seed
        self.classifier = FisherEnsemble()

    def modification_chance(self, images: Tensor) -> Tensor:
        """Return each pixel's weight: the mean size of its gradients, each scaled to a maximum of 1."""
        with isolated(self.device):
            point = as_float(images.detach()).clone().requires_grad_()
            logits = self.target(point)
            tried = min(self.classes_tried, logits.shape[1] - 1)
            generators = image_generators(images, self.seed, "classes")
            offsets = np.stack([1 + each.permutation(logits.shape[1] - 1)[:tried] for each in generators])
            aims = (
                logits.argmax(1, keepdim=True) + torch.from_numpy(offsets).to(self.device)
            ) % logits.shape[1]
            chance = torch.zeros_like(point)
            for aimed in logits.log_softmax(1).gather(1, aims).T:
                size = torch.autograd.grad(aimed.sum(), point, retain_graph=True)[0].abs()
                chance += size / size.amax((1, 2, 3), keepdim=True).clamp(min=1e-30)
        return chance / tried

    def features(self, images: Tensor) -> Tensor:
        """Return what the classifier sees of `images`."""
        shares = self.count(images, self.modification_chance(images) if self.classes_tried else None)
        # The root evens out the variance of rare and of common runs, which a linear classifier needs.
        return shares.sqrt()

    def fit(self, data: FitData) -> None:
        training, validation = (
            self.pair_features(part, lambda images: self.features(images).half())
            for part in (data.fit, data.validation)
        )
        self.classifier.fit(training, validation, self.learners, data.seed)

    def measure(self, images: Tensor) -> Tensor:
        return self.classifier.forward(self.features(images))

"""The Mahalanobis detector (Lee et al. 2018)."""

import torch
from torch import Tensor, nn

from advsieve.arguments import checked
from advsieve.detectors.base import Detector, FitData, Needs
from advsieve.detectors.classifiers import Logistic
from advsieve.models.layers import Layers, choose_layers, tap
from advsieve.models.tuned import TunedModel

FOLDS = 4


class Gaussians(nn.Module):
    """One mean a class and a shared covariance, kept as the map that whitens it."""

    whitening: Tensor
    means: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("whitening", torch.empty(0))
        self.register_buffer("means", torch.empty(0))

    def fit(self, features: Tensor, labels: Tensor) -> "Gaussians":
        """Estimate them from `features` and their `labels`, and return itself."""
        from sklearn.covariance import oas

        present, positions = labels.unique(return_inverse=True)
        means = torch.stack([features[labels == label].mean(0) for label in present])
        # Shrinkage keeps it invertible where a layer has more channels than there are images.
        covariance = torch.from_numpy(
            oas((features - means[positions]).double().numpy(), assume_centered=True)[0]
        )
        variances, axes = torch.linalg.eigh(covariance)
        self.whitening = (axes * variances.clamp(min=1e-12).rsqrt()).float()
        self.means = means @ self.whitening
        return self

    def forward(self, features: Tensor) -> Tensor:
        return torch.cdist((features @ self.whitening).double(), self.means.double()).amin(1).float()


class Mahalanobis(Detector):
    """Logistic regression over each layer's Mahalanobis distance to the nearest class mean.

    Lee et al. 2018, "A Simple Unified Framework for Detecting Out-of-Distribution Samples and Adversarial
    Attacks".

    Args:
        layers: The names of the target's layers to read, or the most that are chosen, evenly spaced.
    """

    needs = Needs(target=True, adversarial_images=True, every_class=True)
    boundary = 0.0

    @checked
    def __init__(self, *, layers: Layers = 9) -> None:
        super().__init__()
        self.asked, self.classifier = layers, Logistic()

    def attach(self, target: TunedModel) -> None:
        super().attach(target)
        self.layers = choose_layers(target, self.asked)
        self.gaussians = nn.ModuleList(Gaussians() for _ in self.layers)
        self.widths: list[int] = []

    def pooled(self, images: Tensor) -> Tensor:
        """Return the mean of each channel, for all layers side by side."""
        features = tap(self.target, images, self.layers, lambda maps: maps.mean((2, 3)))
        self.widths = [layer.shape[1] for layer in features]
        return torch.cat(features, 1)

    def distances(self, gaussians: nn.ModuleList, pooled: Tensor) -> Tensor:
        """Return N x layers: how far the `pooled` features are from each layer's `gaussians`."""
        return torch.stack(
            [each(part) for each, part in zip(gaussians, pooled.split(self.widths, 1), strict=True)], 1
        )

    def fitted(self, pooled: Tensor, labels: Tensor) -> nn.ModuleList:
        """Return each layer's Gaussians for `pooled` features with these `labels`."""
        return nn.ModuleList(Gaussians().fit(part, labels) for part in pooled.split(self.widths, 1))

    def fit(self, data: FitData) -> None:
        assert data.fit.success is not None
        pooled, labels = self.collect(self.pooled, data.fit.clean), data.fit.labels
        pairs = pooled[data.fit.success], self.collect(self.pooled, data.fit.pairs()[1])
        validation = self.pair_features(data.validation, self.pooled)
        # The regression must see distances as they are for images that the Gaussians were not fitted on.
        folds = torch.arange(len(labels)) % FOLDS
        held_out: tuple[list[Tensor], list[Tensor]] = [], []
        for fold in folds[data.fit.success].unique():
            gaussians = self.fitted(pooled[folds != fold], labels[folds != fold])
            for found, part in zip(held_out, pairs, strict=True):
                found.append(self.distances(gaussians, part[folds[data.fit.success] == fold]))
        self.gaussians = self.fitted(pooled, labels)
        clean, adversarial = (self.distances(self.gaussians, part) for part in validation)
        self.classifier.fit((torch.cat(held_out[0]), torch.cat(held_out[1])), (clean, adversarial))

    def measure(self, images: Tensor) -> Tensor:
        return self.classifier.forward(self.distances(self.gaussians, self.pooled(images)))

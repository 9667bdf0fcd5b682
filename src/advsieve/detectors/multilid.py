"""multiLID (Lorenz et al. 2023), and plain local intrinsic dimensionality (Ma et al. 2018)."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from advsieve.arguments import AtLeastTwo, Count, checked
from advsieve.detectors.base import Detector, FitData, Needs
from advsieve.detectors.classifiers import Forest, Logistic
from advsieve.errors import require
from advsieve.models.layers import Layers, choose_layers, tap
from advsieve.rows import Selection

FEWEST_NEIGHBOURS = 20


class MultiLID(Detector):
    """A random forest on how the distances to the nearest clean images grow, in each layer.

    Lorenz et al. 2023, "Unfolding Local Growth Rate Estimates for (Almost) Perfect Adversarial Detection".
    The references are fit images that train nothing else, so none is the source of an image that is scored.

    Args:
        layers: The names of the target's layers to read, or the most that are chosen, evenly spaced.
        neighbours: How many of the nearest references count. The paper has 20.
        references: How many clean images are kept, up to half of the fit images.
        grid: Maps are averaged down to at most this side.
        plain: Use logistic regression on one estimate of dimension a layer: the LID of Ma et al. 2018,
            "Characterizing Adversarial Subspaces Using Local Intrinsic Dimensionality".
        trees: The size of the forest.
    """

    reference: Tensor

    @checked
    def __init__(
        self,
        *,
        layers: Layers = 9,
        neighbours: AtLeastTwo = 100,
        references: Count = 100,
        grid: Count = 4,
        plain: bool = False,
        trees: Count = 300,
    ) -> None:
        super().__init__()
        require(neighbours <= references, f"neighbours must be at most references, which is {references}.")
        # Half of the fit images, less those for validation, may be references.
        fewest = math.ceil(2.5 * min(neighbours, FEWEST_NEIGHBOURS))
        self.needs = Needs(target=True, adversarial_images=True, fewest_images=fewest)
        self.asked, self.neighbours, self.references = layers, neighbours, references
        self.grid, self.trees = grid, trees
        self.classifier: Logistic | Forest = Logistic() if plain else Forest()
        self.boundary = 0.0 if plain else 0.5
        self.register_buffer("reference", torch.empty(0))

    def activations(self, images: Tensor) -> list[Tensor]:
        """Return each layer's shrunk maps of `images`, flattened."""

        def shrink(maps: Tensor) -> Tensor:
            size = min(self.grid, maps.shape[2]), min(self.grid, maps.shape[3])
            return functional.adaptive_avg_pool2d(maps, size).flatten(1)

        return tap(self.target, images, choose_layers(self.target, self.asked), shrink)

    def features(self, images: Tensor) -> Tensor:
        """Return the log-ratios of the farthest neighbour's distance to the others', or each layer's LID."""
        layers = self.activations(images)
        references = self.reference.split([layer.shape[1] for layer in layers], 1)
        distances = torch.stack(
            [torch.cdist(a.double(), b.double()) for a, b in zip(layers, references, strict=True)], 1
        )
        count = min(self.neighbours, len(self.reference))
        nearest = distances.topk(count, largest=False).values.clamp(min=1e-9)
        growth = (nearest[..., -1:] / nearest[..., :-1]).log().float()
        if isinstance(self.classifier, Logistic):
            return count / growth.sum(2).clamp(min=1e-6)
        return growth.flatten(1)

    def fit(self, data: FitData) -> None:
        assert data.fit.success is not None
        count = min(self.references, len(data.fit.clean) // 2)
        references = Selection(data.fit.clean, torch.arange(count))
        self.reference = self.collect(lambda images: torch.cat(self.activations(images), 1), references).to(
            self.device
        )
        others = replace(data.fit, success=data.fit.success & (torch.arange(len(data.fit.clean)) >= count))
        training, validation = (self.pair_features(part, self.features) for part in (others, data.validation))
        if isinstance(self.classifier, Logistic):
            self.classifier.fit(training, validation)
        else:
            self.classifier.fit(training, self.trees, data.seed)

    def measure(self, images: Tensor) -> Tensor:
        return self.classifier.forward(self.features(images))

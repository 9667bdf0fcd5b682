"""The sensitivity inconsistency detector, SID (Tian et al. 2021)."""

import copy
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import AfterValidator
from torch import Tensor, nn
from torch.nn import functional

from advsieve.arguments import AtLeastTwo, Count, checked
from advsieve.detectors.base import Detector, FitData, Needs, TrainingData
from advsieve.errors import require
from advsieve.models.tuned import TunedModel
from advsieve.pixels import as_float
from advsieve.training.classification import Classify
from advsieve.training.task import Recipe, TrainingTask

AGREE, DIFFER, ADVERSARIAL = range(3)
LEADING_CLASSES = 10
DUAL_TRAINING = Recipe(optimizer="adam", learning_rate=0.002, epochs=4, batch_size=64, warmup=0.05)
TRAINING = Recipe(optimizer="adam", learning_rate=0.01, epochs=30, batch_size=64, warmup=0.05)


def known_wavelet(name: str) -> str:
    """Return `name` if PyWavelets has it."""
    import pywt

    require(name in pywt.wavelist(kind="discrete"), "PyWavelets has no such discrete wavelet")
    return name


class WaveletAverage(nn.Module):
    """A learnt weighted average of the four bands of a one-level wavelet transform, at the input's size."""

    bands: Tensor

    def __init__(self, size: int, wavelet: str) -> None:
        import pywt

        super().__init__()
        # The transform is linear, so the transform of the identity is its matrix: low band and high band.
        matrices = torch.from_numpy(np.stack(pywt.dwt(np.eye(size), wavelet, "symmetric"))).float()
        self.register_buffer("bands", functional.interpolate(matrices, size, mode="linear"))
        self.weights = nn.Parameter(torch.tensor([[0.5, 0.25], [0.25, 0.25]]))

    def forward(self, images: Tensor) -> Tensor:
        across = torch.einsum("ab,bwv->awv", self.weights, self.bands)
        return sum((self.bands[band].T @ images @ across[band] for band in (0, 1)), torch.zeros_like(images))


def tell_apart(network: nn.Module, columns: Sequence[Tensor], draws: Tensor | None) -> tuple[Tensor, Tensor]:
    """The last feature says whether the two classifiers differ, which divides the clean class in two."""
    clean, adversarial = network(torch.cat(list(columns))[:, :-1]).float().chunk(2)
    losses = functional.cross_entropy(clean, columns[0][:, -1].long(), reduction="none")
    losses = (losses - adversarial.log_softmax(1)[:, ADVERSARIAL]) / 2
    return losses, ((log_odds(clean) <= 0).float() + (log_odds(adversarial) > 0).float()) / 2


def log_odds(outputs: Tensor) -> Tensor:
    """Return the log-odds of "adversarial" against both clean classes, from the head's `outputs`."""
    return outputs[:, ADVERSARIAL] - outputs[:, [AGREE, DIFFER]].logsumexp(1)


class SID(Detector):
    """A small network compares the target's logits with those of a dual classifier behind a wavelet layer.

    Tian et al. 2021, "Detecting Adversarial Examples from Sensitivity Inconsistency of Spatial-Transform
    Domain". The dual has the target's architecture, starts from its weights, and learns from the training
    split.

    Args:
        size, classes: The images' side, and the number of classes. A job gives these.
        wavelet: A discrete wavelet of PyWavelets.
        dual_training: The dual's recipe.
        training: The small network's recipe.
    """

    needs = Needs(target=True, training_split=True, adversarial_images=True, training=True)
    boundary = 0.0

    @checked
    def __init__(
        self,
        *,
        size: Count = 32,
        classes: AtLeastTwo = 10,
        wavelet: Annotated[str, AfterValidator(known_wavelet)] = "sym17",
        dual_training: Recipe = DUAL_TRAINING,
        training: Recipe = TRAINING,
    ) -> None:
        super().__init__()
        self.dual_recipe, self.recipe = dual_training, training
        self.dual, self.leading = nn.Sequential(WaveletAverage(size, wavelet)), min(classes, LEADING_CLASSES)
        width = 3 * self.leading
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 3))

    def attach(self, target: TunedModel) -> None:
        super().attach(target)
        self.dual.append(copy.deepcopy(target.module).requires_grad_())

    def prepare(self, data: TrainingData) -> None:
        data.train(
            self.dual, TrainingTask(Classify(data.augmentation), [data.images, data.labels]), self.dual_recipe
        )

    def features(self, images: Tensor) -> Tensor:
        """Both classifiers' logits, in the target's order of classes so that all classes share examples."""
        primal, classes = self.target.logits(images).log_softmax(1).topk(self.leading)
        dual = self.dual.eval()(as_float(images)).log_softmax(1)
        differ = dual.argmax(1, keepdim=True) != classes[:, :1]
        return torch.cat([primal, dual.gather(1, classes), dual.topk(self.leading).values, differ], 1)

    def fit(self, data: FitData) -> None:
        training, validation = (
            self.pair_features(part, self.features) for part in (data.fit, data.validation)
        )
        data.train(self.head, TrainingTask(tell_apart, training, validation), self.recipe)

    def measure(self, images: Tensor) -> Tensor:
        return log_odds(self.head(self.features(images)[:, :-1]))

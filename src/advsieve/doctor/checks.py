"""Small pieces of real work, done on a rank's device and on the CPU, and how far the two may differ."""

import copy
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn

from advsieve.attacks import PGD, Attack, CarliniWagner, DeepFool
from advsieve.data import MNISTSample
from advsieve.data.images import Preprocessing
from advsieve.detectors import EBD, Detector, FeatureSqueezing, LHEResNet
from advsieve.models import ResNet20
from advsieve.models.tuned import TunedModel
from advsieve.pixels import as_float
from advsieve.randomness import seeded
from advsieve.rank import Rank
from advsieve.rows import Rows
from advsieve.training.classification import Augmentation, Classify
from advsieve.training.task import Recipe, TrainingPrecision, TrainingTask

TRAINING_IMAGES, TRIED_IMAGES = 1024, 48
RECIPE = Recipe(optimizer="sgd", learning_rate=0.05, epochs=2, batch_size=64)
ATTACKS: dict[str, Attack] = {
    "PGD": PGD(eps=0.15),
    # On floats these end at the very boundary, where any lost precision shows.
    "DeepFool": DeepFool(pixels="float"),
    "CW": CarliniWagner(pixels="float"),
}


@dataclass(frozen=True)
class Check:
    """It passes if `found` is at most `limit`."""

    name: str
    found: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.found <= self.limit


@dataclass
class EpochClock:
    """Takes the place of checkpoints, and notes on the first rank when each epoch ends."""

    ends: list[float] = field(default_factory=list)

    def save(self, content: bytes) -> None:
        self.ends.append(time.perf_counter())

    def latest(self) -> None:
        return None


def train_classifier(
    network: nn.Module, columns: Sequence[Rows], recipe: Recipe, rank: Rank, precision: TrainingPrecision
) -> list[float]:
    """Train `network` as a job would, and return when its epochs ended."""
    from advsieve.training.trainer import train  # Lightning takes seconds to import.

    task, clock = TrainingTask(Classify(Augmentation(shift=1)), columns), EpochClock()
    train(network, task, recipe, seed=0, precision=precision, rank=rank, checkpoints=clock, title="Training")
    return clock.ends


def relative_error(found: Tensor, expected: Tensor) -> float:
    return float((found.cpu() - expected).norm() / expected.norm())


def weights_of(network: nn.Module) -> Tensor:
    return torch.cat(
        [each.flatten().cpu() for each in network.state_dict().values() if each.is_floating_point()]
    )


@dataclass
class Checks:
    """The checks of one `rank`, on the MNIST digits that are installed with advsieve."""

    rank: Rank

    @cached_property
    def digits(self) -> list[Tensor]:
        sample = MNISTSample(name="mnist_sample", data_root=Path())
        split = sample.open("test", sample.files("test"), Preprocessing(1, 28, 28))
        order = torch.randperm(len(split.labels), generator=torch.Generator().manual_seed(0))
        return [split.images[order], split.labels[order]]

    @property
    def unseen(self) -> list[Tensor]:
        return [column[-TRIED_IMAGES:] for column in self.digits]

    def trained(self, rank: Rank, precision: TrainingPrecision) -> nn.Module:
        with seeded(0, rank.device):
            # Smooth activations keep rounding errors from growing.
            blocks = [nn.Conv2d(1, 8, 5, 2), nn.BatchNorm2d(8), nn.SiLU(), nn.Conv2d(8, 16, 3, 2), nn.SiLU()]
            network = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(16 * 5 * 5, 10))
            train_classifier(
                network, [each[:TRAINING_IMAGES] for each in self.digits], RECIPE, rank, precision
            )
        return network

    @cached_property
    def models(self) -> tuple[TunedModel, TunedModel]:
        """One classifier, trained by this process alone: on the device, and on the CPU."""
        network = self.trained(Rank(shows_progress=False), "32-true")
        return TunedModel(copy.deepcopy(network).to(self.rank.device)), TunedModel(network)

    def arithmetic(self) -> Iterator[Check]:
        with seeded(0):
            network, images = ResNet20(channels=1).eval().requires_grad_(False), as_float(self.unseen[0][:8])
        expected = copy.deepcopy(network).double()(images.double())
        model = TunedModel(network.to(self.rank.device))
        for path, logits in (("plain", model.logits(images)), ("fast", model(images.to(model.device)))):
            yield Check(
                f"ResNet20's {path} path: error against float64", relative_error(logits, expected), 2e-5
            )

    def attacks(self) -> Iterator[Check]:
        (images, labels), (on_device, on_cpu) = self.unseen, self.models
        right = on_cpu.logits(images).argmax(1) == labels
        images, labels = images[right], labels[right]
        for name, attack in ATTACKS.items():
            found, again, expected = (
                attack(model, images, labels) for model in (on_device, on_device, on_cpu)
            )
            false = found.success & (on_cpu.logits(found.images).argmax(1) == labels)
            sizes = [
                (each.images - as_float(images)).flatten(1).norm(dim=1).median() for each in (found, expected)
            ]
            rates = [float(each.success.float().mean()) for each in (found, expected)]
            yield Check(f"{name}: successes that the CPU does not confirm", int(false.sum()), 0)
            yield Check(f"{name}: success rate below the CPU's", rates[1] - rates[0], 0.1)
            yield Check(f"{name}: median L2 against the CPU's", relative_error(*sizes), 0.05)
            yield Check(
                f"{name}: values that differ in a second run", int((found.images != again.images).sum()), 0
            )

    def scores(self) -> Iterator[Check]:
        with seeded(0):
            detectors: list[Detector] = [
                EBD(),
                FeatureSqueezing(non_local=None),
                LHEResNet(channels=1, size=28),
            ]
        for detector in detectors:
            scores = []
            for model in self.models:
                detector.to(model.device).attach(model)
                scores.append(detector.score(self.unseen[0]))
            error = float((scores[0] - scores[1]).abs().max() / scores[1].std())
            yield Check(f"{type(detector).__name__}: scores against the CPU's, in their spread", error, 1e-3)

    def training(self, precision: TrainingPrecision) -> Iterator[Check]:
        """All ranks must run this together."""
        weights = weights_of(self.trained(self.rank, "32-true"))
        error = relative_error(weights, weights_of(self.models[1].module))
        yield Check("Training on all ranks: weights against one CPU process's", error, 1e-3)
        images, labels = (column[TRAINING_IMAGES:] for column in self.digits)
        models = TunedModel(self.trained(self.rank, precision)), self.models[1]
        found, expected = (float((each.logits(images).argmax(1) == labels).float().mean()) for each in models)
        yield Check(f"Training in {precision}: accuracy below one CPU process's", expected - found, 0.03)
        yield Check("Training on the CPU: share of unseen digits that are wrong", 1 - expected, 0.3)

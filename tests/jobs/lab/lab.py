"""A user's own package: classes that let tests see into a job, and halt it at a known moment."""

import hashlib
import os
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from advsieve.attacks import PGD, Attack, TargetableAttack
from advsieve.attacks.adversarial_training import Adversary
from advsieve.cache.shards import HostStage, Layout
from advsieve.detectors import Detector, Needs
from advsieve.engine.stages.learning import Training
from advsieve.models import CNN
from advsieve.pixels import as_float
from advsieve.randomness import seeded
from advsieve.rows import batches
from advsieve.training.classification import Augmentation, Classify
from advsieve.training.task import Recipe, TrainingTask

calls = Counter()
seen = {"fit": set(), "validation": set(), "types": set()}


def name_of(image):
    return hashlib.sha256(as_float(image).numpy().tobytes()).hexdigest()


def record(activity, amount):
    """Note work in LAB_NOTES. Once this process has done LAB_HALT of it, wait to be killed."""
    if "LAB_NOTES" not in os.environ:
        return
    notes = Path(os.environ["LAB_NOTES"])
    # The model's key covers this count, so only a process that is about to be killed may change it.
    if "LAB_HALT" in os.environ:
        calls[activity] += 1
    if os.environ.get("LAB_HALT") == f"{activity}:{calls[activity]}":
        (notes / f"halted-{os.getpid()}").touch()
        time.sleep(600)
    with (notes / activity).open("a") as file:
        file.write(f"{os.getpid()} {amount}\n")
    with (notes / "cards").open("a") as file:
        print(os.environ.get("CUDA_VISIBLE_DEVICES"), file=file)


class WatchedCNN(CNN):
    def forward(self, images):
        if self.training:
            record("training", len(images))
        return super().forward(nn.functional.dropout(images, 0.05, self.training))


@dataclass(frozen=True, kw_only=True)
class WatchedPGD(PGD):
    def __call__(self, model, images, labels, **options):
        record("attacking", len(images))
        return super().__call__(model, images, labels, **options)


@dataclass(frozen=True, kw_only=True)
class Harmless(Attack):
    crashes: bool = False

    def craft(self, model, images, goal):
        if self.crashes:
            raise ZeroDivisionError("a fault in the user's code")
        return images


class Spy(Detector):
    """Scores by distance from the mean fit image, and remembers what it was shown."""

    needs = Needs(adversarial_images=True, target=True)
    fitted_on_harmless_changes = True

    def __init__(self):
        super().__init__()
        self.register_buffer("centre", torch.empty(0))

    def fit(self, data):
        for part in ("fit", "validation"):
            seen[part] = {
                name_of(image) for batch in batches(getattr(data, part).clean, 99) for image in batch
            }
        self.centre = as_float(data.fit.clean[torch.arange(len(data.fit.clean))]).mean(0)

    def measure(self, images):
        seen["types"].add(images.dtype)
        return (as_float(images) - self.centre).flatten(1).norm(dim=1) - self.target.logits(images).amax(1)


@dataclass(frozen=True)
class Whereabouts(HostStage):
    """Notes which process makes each of `count` shards."""

    count: int

    kind = activity = "images"

    @property
    def layout(self):
        return Layout(self.count, 1)

    def producer(self, device):
        return lambda rows: {"process": torch.full_like(rows, os.getpid())}


@dataclass(frozen=True)
class SmallTraining:
    batch_size: int
    adversary: Adversary | None = None

    placement = "training"

    def run(self, draft, rank):
        training = Training(draft, rank, 0, "32-true", "")
        with seeded(0):
            network = nn.Sequential(
                nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 3)
            )
            columns = [torch.rand(22, 1, 4, 4), torch.randint(3, (22,))]
            task = TrainingTask(Classify(Augmentation(shift=1)), columns, [column[:1] for column in columns])
            training.train(
                network,
                self.adversary.task(task.objective, columns) if self.adversary else task,
                Recipe(optimizer="sgd", learning_rate=0.03, epochs=3, batch_size=self.batch_size),
            )
        training.store(network)


class Purifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(()))

    def forward(self, images):
        return self.gain * (images + images.roll(1, 3)) / 2


class Linear(nn.Sequential):
    def __init__(self, num_classes=1000):
        super().__init__(nn.Flatten(), nn.Linear(784, num_classes))


@dataclass(frozen=True, kw_only=True)
class Mirror(TargetableAttack):
    """An attack that a test can repeat without the model."""

    def craft(self, model, images, goal):
        record("attacking", len(images))
        return images.flip(2)

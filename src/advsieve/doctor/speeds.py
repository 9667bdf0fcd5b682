"""Images a second, for a ResNet20 on random 32 x 32 images."""

import time
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from advsieve.attacks import PGD
from advsieve.detectors import LHEResNet
from advsieve.doctor.checks import RECIPE, train_classifier
from advsieve.memory import batch_size
from advsieve.models import ResNet20
from advsieve.models.tuned import TunedModel
from advsieve.randomness import seeded
from advsieve.rank import Rank
from advsieve.rows import Rows, Selection
from advsieve.training.task import TrainingPrecision

SHAPE = 3, 32, 32
LEAST_SECONDS = 0.5


def random_examples(count: int) -> list[Tensor]:
    return [torch.randint(256, (count, *SHAPE), dtype=torch.uint8), torch.randint(10, (count,))]


def rank_batch(device: torch.device) -> int:
    return batch_size(torch.empty(0, *SHAPE), device) // (2 if device.type == "cpu" else 4)


def calls_a_second(work: Callable[[], object]) -> float:
    """`work` must end with its result on the CPU, or a GPU would be timed before it has finished."""
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < LEAST_SECONDS:
        work()
        calls += 1
    return calls / elapsed


def own_speeds(device: torch.device) -> dict[str, float]:
    with seeded(0):
        images, labels = random_examples(rank_batch(device))
        model, detector = TunedModel(ResNet20().to(device)), LHEResNet().to(device)
    PGD(steps=1)(model, images, labels)
    detector.score(images)
    return {
        "PGD, 10 steps": len(images) * calls_a_second(lambda: PGD()(model, images, labels)),
        "Scoring with lhe_resnet": len(images) * calls_a_second(lambda: detector.score(images)),
    }


def training_speed(rank: Rank, precision: TrainingPrecision) -> dict[str, float]:
    """All ranks must run this together. The first returns their joint speed in a second epoch."""
    # The batch does not go by the card, which may differ between ranks.
    rows, steps = (32, 3) if rank.device.type == "cpu" else (128, 40)
    recipe = replace(RECIPE, batch_size=rows * rank.count, learning_rate=0.01)
    with seeded(0, rank.device):
        examples = random_examples(recipe.batch_size)
        columns: list[Rows] = [
            Selection(each, torch.arange(recipe.batch_size).repeat(steps)) for each in examples
        ]
        ends = train_classifier(ResNet20(), columns, recipe, rank, precision)
    return {f"Training in {precision}": len(columns[0]) / (ends[1] - ends[0])} if ends else {}

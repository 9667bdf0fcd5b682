import pytest
import torch
from torch import nn

from advsieve.models.tuned import TunedModel


def seeded(build):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return build()


@pytest.fixture
def small_problem():
    """Make a fresh convolutional network, images with many pixels at 0 or 1, and its own predictions."""

    def make(channels=3, classes=5, count=6):
        def build():
            model = nn.Sequential(
                nn.Conv2d(channels, 8, 3, padding=1),
                nn.BatchNorm2d(8),
                nn.ReLU(),
                nn.Dropout(0.5),
                nn.Flatten(),
                nn.Linear(8 * 12 * 12, classes),
            )
            model[-1].weight.data *= 20
            images = torch.randint(-80, 336, (count, channels, 12, 12)).clamp(0, 255).to(torch.uint8)
            return model.eval(), images

        model, images = seeded(build)
        return model, images, model(images / 255).argmax(1)

    return make


@pytest.fixture
def linear_problem():
    """A linear model, images far from the edges of the pixel range, and its own predictions."""
    model, images = seeded(
        lambda: (nn.Sequential(nn.Flatten(), nn.Linear(192, 4)), torch.randint(100, 156, (8, 3, 8, 8)) / 255)
    )
    weight = model[1].weight.data
    weight.sub_(weight.mean(1, keepdim=True)).mul_(20)
    return model, images, model(images).argmax(1)


@pytest.fixture(scope="session")
def cifar(cifar_target, real_split):
    """The trained ResNet20, and test images that it gets right."""
    model = TunedModel(cifar_target)
    images, labels = (part[-40:] for part in real_split("cifar10", "test"))
    right = model.logits(images).argmax(1) == labels
    return model, images[right][:32], labels[right][:32]

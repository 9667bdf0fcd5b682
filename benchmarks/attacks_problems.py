"""The models and images that the attack benchmarks run on."""

from dataclasses import dataclass, replace

import timm
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from advsieve import load_detector
from advsieve.arithmetic import exact
from advsieve.attacks.adversarial_training import Adversary
from advsieve.data.folders import read_folders
from advsieve.data.imagenet import ImageNet
from advsieve.data.images import Preprocessing
from advsieve.data.listing import image_files
from advsieve.models import ResNet20
from advsieve.models.target import Target
from advsieve.pixels import as_float
from advsieve.randomness import seeded
from benchmarks.common import cifar10_split, cifar10_test

ROBUST_EPS = 4 / 255


@dataclass(frozen=True)
class Problem:
    """A model, and float images that it gets right."""

    model: nn.Module
    images: Tensor
    labels: Tensor

    def __getitem__(self, rows):
        return replace(self, images=self.images[rows], labels=self.labels[rows])

    def __len__(self):
        return len(self.images)

    def to(self, device):
        return Problem(self.model.to(device), self.images.to(device), self.labels.to(device))

    def predict(self, images):
        with torch.no_grad(), exact(images.device):
            return torch.cat([self.model(part).argmax(1) for part in images.split(64)])


def correctly_classified(network, images, labels, mean=ImageNet.mean, std=ImageNet.std):
    # Frozen for the peers too, which spares their forward passes the record for weight gradients.
    model = Target(network, mean, std).eval().requires_grad_(False)
    problem = Problem(model, as_float(images), labels)
    return problem[problem.predict(problem.images) == labels]


def cifar10(arguments, count=2500):
    network = ResNet20()
    network.load_state_dict(load_file(arguments.checkpoint))
    images, labels = cifar10_test(arguments.data_root)
    return correctly_classified(network, images[:count], labels[:count])


def robust_resnet20(arguments, count=512):
    """Return the ResNet20 after a short adversarial training, kept in `arguments.robust_resnet20`."""
    network = ResNet20()
    if not arguments.robust_resnet20.exists():
        network.load_state_dict(load_file(arguments.checkpoint))
        with seeded(0):
            harden(Target(network, ImageNet.mean, ImageNet.std), *cifar10_split(arguments.data_root, "train"))
        arguments.robust_resnet20.parent.mkdir(parents=True, exist_ok=True)
        save_file(network.state_dict(), arguments.robust_resnet20)
    network.load_state_dict(load_file(arguments.robust_resnet20))
    return correctly_classified(network, *(column[:count] for column in cifar10_test(arguments.data_root)))


def harden(model, images, labels, steps=200, batch=64):
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for step, rows in enumerate(torch.arange(steps * batch).split(batch)):
        attacked = Adversary(eps=ROBUST_EPS).perturb(
            (step + 1) / steps, model, as_float(images[rows]), labels[rows]
        )
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(attacked), labels[rows]).backward()
        optimizer.step()
        schedule.step()


def robust_convnext(arguments, count=64):
    """Return the second network of `sieve_robust`, which has no ReLU to fuse."""
    network = load_detector(arguments.robust_bundle).detector.robust
    images, labels = (column[:count] for column in cifar10_test(arguments.data_root))
    return correctly_classified(network, images, labels, [0], [1])


def imagenet(arguments, count=24):
    files = image_files(arguments.imagenet)
    names = timm.data.ImageNetInfo("imagenet-1k").label_names()
    spread = files[:: max(1, len(files) // count)][:count]
    photos = read_folders(arguments.imagenet, spread, names, Preprocessing(channels=3, size=224, resize=256))
    network = timm.create_model("resnet50.tv_in1k", pretrained=True)
    return correctly_classified(network, photos.images[torch.arange(len(spread))], photos.labels)

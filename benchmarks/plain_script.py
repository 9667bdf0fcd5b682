"""The peer of a cold sweep: each attack from its fastest library, and both features from scikit-image.

The libraries, their settings and their batch sizes are the winners of `benchmarks.attacks`.
It crafts each attack once and scores only the clean and adversarial images: no controls, calibration,
clean accuracy, figures or tracking. It prints each attack's success rate and median L2 as JSON.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import torchattacks
from safetensors.torch import load_file
from skimage import filters, measure

from advsieve.data import CIFAR10
from advsieve.models.resnet20 import ResNet20
from advsieve.models.target import Target
from benchmarks import attacks_peers as peers
from benchmarks.common import cifar10_test

EPS, BATCH = 8 / 255, 64


def features(images):
    for image in images.numpy():
        entropy = measure.shannon_entropy(image)
        differences = [
            entropy - measure.shannon_entropy(np.round(image * (2**bits - 1))) for bits in (5, 6, 7)
        ]
        levels = np.round(image * 255).astype(np.uint8)
        equalized = np.stack([filters.rank.equalize(channel, np.ones((5, 5))) for channel in levels])
        yield differences, filters.butterworth(equalized / 255, 8 / 32, channel_axis=0)


def main(data_root, checkpoint, indices):
    network = ResNet20()
    network.load_state_dict(load_file(checkpoint))
    model = Target(network, CIFAR10.mean, CIFAR10.std).eval().requires_grad_(False)
    images, labels = (
        column[json.loads(Path(indices).read_text())] for column in cifar10_test(Path(data_root))
    )
    images = images / 255

    @torch.no_grad()
    def predict(batch):
        return torch.cat([model(part).argmax(1) for part in batch.split(BATCH)])

    def gradient_sign(name, library):
        return next(
            each.craft for each in peers.gradient_sign(name, model, (), EPS, 10) if each.name == library
        )

    attacks = {
        "fgsm": (torchattacks.FGSM(model, EPS), BATCH),
        "bim": (gradient_sign("BIM", "Foolbox"), BATCH),
        "mim": (gradient_sign("MIM", "Foolbox"), BATCH),
        "pgd": (gradient_sign("PGD", "torchattacks"), BATCH),
        "deepfool": (peers.deepfool_on_likeliest_classes(model, (), [4])[0].craft, 16),
        "cw": (
            peers.carlini_wagner("Foolbox", model, (), **dict(peers.CW_ON_CIFAR10)["Foolbox"]).craft,
            BATCH,
        ),
    }
    list(features(images))
    correct = predict(images) == labels
    images, labels, report = images[correct], labels[correct], {}
    for name, (attack, size) in attacks.items():
        crafted = torch.cat(list(map(attack, images.split(size), labels.split(size)))).detach()
        success = predict(crafted) != labels
        list(features(crafted[success]))
        sizes = (crafted - images)[success].flatten(1).norm(dim=1)
        report[name] = [success.float().mean().item(), sizes.median().item()]
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The data and weights behind the published tables: where they come from, and what they must hold."""

import hashlib
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from advsieve.data import CIFAR10, MNIST, ImageNet
from advsieve.data.arrays import load_labelled
from advsieve.data.decoding import pixels_of
from advsieve.data.downloads import Downloadable, download
from advsieve.data.labels import SPLITS
from advsieve.data.listing import image_files
from advsieve.data.tables import read_rows
from advsieve.errors import require
from advsieve.models.resnet20 import ResNet20
from advsieve.models.weights import load_weights, read_checkpoint, serialize

GITHUB = "https://raw.githubusercontent.com"
RESNET20 = "akamaster/pytorch_resnet_cifar10/master/pretrained_models/resnet20-12fca82f.th"
NIPS_2017 = "ZhengyuZhao/Targeted-Transfer/main/dataset"
PHOTOS = Path(__file__).with_name("reference_photos.txt")
"""The ids of the 500 photos that are used, of that set's 1,000."""
TIMEOUT_SECONDS, CONNECTIONS = 60, 4


def retrieve(address: str, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with urllib.request.urlopen(f"{GITHUB}/{address}", timeout=TIMEOUT_SECONDS) as response:
        path.write_bytes(response.read())
    return path


def fetch_arrays(kind: type[Downloadable], name: str, temporary: Path) -> Path:
    """torchvision's own layout stays beside the archives, so that it is downloaded only once."""
    dataset = kind(name=name, data_root=temporary.parent)
    (temporary / name).mkdir()
    for split in SPLITS:
        read = dataset.open(split, dataset.files(split), dataset.preprocessing())
        images = read.images[torch.arange(len(read.labels))].permute(0, 2, 3, 1).contiguous()
        np.savez(temporary / name / f"{split}.npz", x=images.numpy(), y=read.labels.byte().numpy())
    return temporary / name


def fetch_resnet20(temporary: Path) -> Path:
    network, path = ResNet20(), temporary / "weights.safetensors"
    load_weights(network, read_checkpoint(retrieve(RESNET20, temporary / "published.th")), RESNET20)
    path.write_bytes(serialize(network.state_dict()))
    return path


def fetch_photos(temporary: Path) -> Path:
    labels = dict(
        read_rows(retrieve(f"{NIPS_2017}/images.csv", temporary / "photos" / "images.csv"), None).pairs
    )
    classes = ImageNet(name="imagenet", data_root=temporary).class_names()

    def fetch_one(name: str) -> None:
        folder = temporary / "photos" / classes[int(labels[name]) - 1]
        retrieve(f"{NIPS_2017}/images/{name}.png", folder / f"{name}.png")

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(fetch_one, PHOTOS.read_text().split()))
    return temporary / "photos"


def arrays_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for split in SPLITS:
        for array in load_labelled(folder / f"{split}.npz"):
            digest.update(array.tobytes())
    return digest.hexdigest()


def weights_digest(path: Path) -> str:
    weights, digest = read_checkpoint(path), hashlib.sha256()
    for name in sorted(name for name in weights if weights[name].is_floating_point()):
        digest.update(name.encode() + weights[name].numpy().tobytes())
    return digest.hexdigest()


def photos_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in image_files(folder):
        digest.update(f"{path.parent.name}/{path.stem}".encode() + pixels_of(path, 3).tobytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Reference:
    """`sha256` is the `digest` of the pixels and labels, or the tensors, that the tables were made with."""

    place: str
    fetch: Callable[[Path], Path]
    digest: Callable[[Path], str]
    sha256: str

    def provide(self, root: Path) -> Path:
        """Download it into `root` unless it is there, and check it either way."""
        destination = root / self.place

        def fetch_and_check(temporary: Path) -> Path:
            fetched = self.fetch(temporary)
            require(self.digest(fetched) == self.sha256, "It is not what the tables were made with")
            return fetched

        if destination.exists():
            require(
                self.digest(destination) == self.sha256,
                f"{destination} is not what the tables were made with. Move it away, or give another folder.",
            )
        else:
            download(self.place, root, destination, fetch_and_check)
        return destination


REFERENCES = {
    "mnist": Reference(
        "mnist",
        partial(fetch_arrays, MNIST, "mnist"),
        arrays_digest,
        "06b0d1f124c4e5fa796686ade41a9b778edacc8622f2195a352ef479ad44fc16",
    ),
    "cifar10": Reference(
        "cifar10",
        partial(fetch_arrays, CIFAR10, "cifar10"),
        arrays_digest,
        "80387ddb9a0edf3fc4a964ee3770296169bb26a651050df20035579673099660",
    ),
    "resnet20": Reference(
        "weights/cifar10-resnet20.safetensors",
        fetch_resnet20,
        weights_digest,
        "2ea388422602442dd4956a74315ef5ca8e49ebd1b5319e162dfd3af8ac6bec7c",
    ),
    "photos": Reference(
        "imagenet-500",
        fetch_photos,
        photos_digest,
        "6214f3f78acdda807260cfa10472385c25197a99af42d85781344468c1dab2f0",
    ),
}

"""`advsieve fetch` against a local server that holds the files in their published forms."""

import gzip
import hashlib
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file

from advsieve.cli import fetch, main
from advsieve.engine import reference
from advsieve.models import ResNet20


@pytest.fixture
def github(host, monkeypatch):
    monkeypatch.setattr(reference, "GITHUB", host.url)
    (host.folder / reference.RESNET20).parent.mkdir(parents=True)
    (host.folder / reference.NIPS_2017 / "images").mkdir(parents=True)
    return host.folder


def expect(monkeypatch, name, content):
    expected = replace(reference.REFERENCES[name], sha256=hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(reference.REFERENCES, name, expected)


def publish(weights, github):
    state = {f"module.{name.replace('fc.', 'linear.')}": each for name, each in weights.items() if each.ndim}
    content = {"best_prec1": 91.7, "state_dict": state}
    torch.save(content, github / reference.RESNET20, _use_new_zipfile_serialization=False)


def test_the_checksums_are_those_of_the_reference_data(data_root, reference_data):
    assert tuple(reference.REFERENCES) == fetch.PARTS
    for name, each in reference.REFERENCES.items():
        root = data_root if name in ("mnist", "cifar10") else reference_data
        assert each.digest(root / each.place) == each.sha256
    assert (
        sorted(path.stem for path in reference_data.glob("imagenet-500/*/*"))
        == reference.PHOTOS.read_text().split()
    )


def test_the_published_checkpoint_becomes_the_reference_file(github, reference_data, tmp_path):
    place = "weights/cifar10-resnet20.safetensors"
    publish(load_file(reference_data / place), github)
    assert main(["fetch", str(tmp_path), "--only", "resnet20"]) == 0
    assert (tmp_path / place).read_bytes() == (reference_data / place).read_bytes()


def test_other_weights_are_not_kept_and_do_not_stop_the_photos(github, tmp_path, monkeypatch, capsys):
    publish(ResNet20().state_dict(), github)
    pixels, theirs = (
        np.random.default_rng(0).integers(256, size=(9, 9, 3), dtype=np.uint8),
        github / reference.NIPS_2017,
    )
    Image.fromarray(pixels).save(theirs / "images" / "0c7a.png")
    (theirs / "images.csv").write_text("ImageId,URL,TrueLabel,TargetClass\nffff,u,1,2\n0c7a,u,2,779\n")
    (tmp_path / "ids.txt").write_text("0c7a\n")
    monkeypatch.setattr(reference, "PHOTOS", tmp_path / "ids.txt")
    expect(monkeypatch, "photos", b"n01443537/0c7a" + pixels.tobytes())
    root = tmp_path / "data"
    assert main(["fetch", str(root), "--only", "resnet20", "--only", "photos"]) == 1
    assert "not what the tables were made with" in capsys.readouterr().err
    assert {path.name for path in root.rglob("*.*")} == {"0c7a.png", "images.csv"}

    (theirs / "images.csv").unlink()  # What is there is checked, and not fetched again.
    assert main(["fetch", str(root), "--only", "photos"]) == 0
    Image.fromarray(pixels ^ 1).save(root / "imagenet-500" / "n01443537" / "0c7a.png")
    assert main(["fetch", str(root), "--only", "photos"]) == 1


def test_mnist_is_laid_out_as_archives(host, tmp_path, monkeypatch):
    images, labels = (
        np.random.default_rng(0).integers(256, size=(3, 28, 28), dtype=np.uint8),
        np.uint8([7, 0, 4]),
    )
    resources = []
    for split in ("train", "t10k"):
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            content = gzip.compress(
                struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
            )
            (host.folder / f"{split}-{name}-ubyte.gz").write_bytes(content)
            resources.append((f"{split}-{name}-ubyte.gz", hashlib.md5(content).hexdigest()))
    monkeypatch.setattr(torchvision.datasets.MNIST, "mirrors", [f"{host.url}/"])
    monkeypatch.setattr(torchvision.datasets.MNIST, "resources", resources)
    expect(monkeypatch, "mnist", 2 * (images.tobytes() + labels.tobytes()))
    assert main(["fetch", str(tmp_path), "--only", "mnist"]) == 0
    assert np.load(tmp_path / "mnist" / "test.npz")["x"].shape == (3, 28, 28, 1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["MNIST", "mnist"]

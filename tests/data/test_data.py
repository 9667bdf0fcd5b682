import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mlxtend.data import mnist_data
from PIL import Image
from torchvision import transforms

from advsieve.data import MNIST, ImageNet, MNISTSample
from advsieve.data.images import Preprocessing, to_tensor
from advsieve.data.parts import divide, hold_out_validation
from advsieve.errors import InputError

DIGIT, PHOTO = Preprocessing(1, 28, 28), Preprocessing(3, 224, 256)


def read(dataset, split, preprocessing):
    opened = dataset.open(split, dataset.files(split), preprocessing)
    return opened.images[torch.arange(len(opened.images))], opened.labels


def noise(height, width):
    return Image.fromarray(np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8))


def test_the_sample_is_all_of_mlxtends_digits_in_two_balanced_splits(tmp_path):
    dataset = MNISTSample(name="mnist_sample", data_root=tmp_path)
    (seen, seen_labels), (unseen, unseen_labels) = (
        read(dataset, split, DIGIT) for split in ("train", "test")
    )
    assert (seen_labels.bincount() == 300).all()
    assert (unseen_labels.bincount() == 200).all()
    images, labels = torch.cat([seen, unseen]).flatten(1).numpy(), torch.cat([seen_labels, unseen_labels])
    expected = {(row.astype(np.uint8).tobytes(), label) for row, label in zip(*mnist_data(), strict=True)}
    assert {(row.tobytes(), label) for row, label in zip(images, labels.tolist(), strict=True)} == expected


def test_torchvisions_layout_gives_the_same_digits_as_an_archive(data_root, tmp_path):
    (tmp_path / "MNIST").symlink_to(data_root / "MNIST")
    archive, raw = (
        read(MNIST(name="mnist", data_root=root), "test", DIGIT) for root in (data_root, tmp_path)
    )
    assert all(map(torch.equal, archive, raw))


@pytest.mark.parametrize("split_folder", ["", "val"])
def test_some_imagenet_classes_keep_their_labels(tmp_path, split_folder):
    for name in ("n01443537/fish.JPEG", "n15075141/deep/papier toilette é.png", "n15075141/._junk.png"):
        (tmp_path / split_folder / name).parent.mkdir(parents=True, exist_ok=True)
        noise(40, 50).save(tmp_path / split_folder / name)
    (tmp_path / split_folder / "CREDITS.csv").write_text("stray")
    dataset = ImageNet(name="imagenet", data_root=tmp_path, path=tmp_path)
    assert read(dataset, "test", PHOTO)[1].tolist() == [1, 999]
    assert not dataset.files("train")


def test_a_folder_that_is_no_class_and_a_damaged_image_are_named(tmp_path):
    (tmp_path / "fish").mkdir()
    (tmp_path / "fish" / "one.png").write_bytes(b"not an image")
    dataset = ImageNet(name="imagenet", data_root=tmp_path, path=tmp_path)
    with pytest.raises(InputError, match="fish is not a folder named after a class"):
        read(dataset, "test", PHOTO)
    (tmp_path / "fish").rename(tmp_path / "n01443537")
    with pytest.raises(InputError, match=r"Cannot read the image .*one\.png"):
        read(dataset, "test", PHOTO)


@given(height=st.integers(20, 500), width=st.integers(225, 500))
def test_resizing_and_cropping_match_torchvision(height, width):
    image = noise(height, width)
    expected = transforms.CenterCrop(224)(transforms.Resize(256)(image))
    assert torch.equal(to_tensor(PHOTO.fit(image)), to_tensor(expected))


@given(count=st.integers(0, 500), seed=st.integers(0, 99), fewer=st.integers(0, 250))
def test_parts_share_no_image_and_validation_does_not_move_as_fit_grows(count, seed, fewer):
    parts = divide(count, {"fit": 0.5, "calibration": 0.2, "evaluation": 0.3}, seed)
    fit, validation = hold_out_validation(parts["fit"])
    assert sorted(fit + validation + parts["calibration"] + parts["evaluation"]) == list(range(count))
    smaller_fit, smaller_validation = hold_out_validation(parts["fit"][:fewer])
    assert (smaller_fit, smaller_validation) == (
        fit[: len(smaller_fit)],
        validation[: len(smaller_validation)],
    )

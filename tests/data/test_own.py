"""The user's own folder, and pairing it with adversarial images made elsewhere."""

import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.datasets import ImageFolder

from advsieve.data import ExternalImages, folder_dataset
from advsieve.data.images import Preprocessing
from advsieve.errors import InputError


@pytest.fixture
def fill(tmp_path):
    generator = np.random.default_rng(0)

    def save(*names, shape=(12, 12, 3)):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(generator.integers(256, size=shape, dtype=np.uint8)).save(tmp_path / name)

    return save


def dataset(root, **settings):
    return folder_dataset(name="folder", data_root=root, path=root, **settings)


def labelled(data, split):
    files = data.files(split)
    return list(
        zip(map(str, files), data.open(split, files, data.preprocessing()).labels.tolist(), strict=True)
    )


def test_labels_are_torchvisions_whatever_lies_around(tmp_path, fill):
    fill("10/a.PNG", "2/b c.bmp", "2/deep/猫.webp", "Zebra/d.jpg")
    (tmp_path / "3 empty").mkdir()
    expected = ImageFolder(tmp_path, allow_empty=True).samples
    fill("preview.png", "2/._b.png", ".thumbnails/x.png", "__MACOSX/2/y.png")
    (tmp_path / "2" / "notes.txt").write_text("stray")
    assert labelled(dataset(tmp_path), "test") == expected
    assert not dataset(tmp_path).files("train")


@pytest.mark.parametrize("name", ["train", "Test"])
def test_a_class_may_be_named_like_a_split(tmp_path, fill, name):
    fill("car/1.png", f"{name}/2.png", "van/3.png")
    assert labelled(dataset(tmp_path), "test") == ImageFolder(tmp_path).samples


def test_both_splits_share_labels_and_the_users_order_wins(tmp_path, fill):
    fill("train/ant/1.png", "train/bee/2.png", "Test/bee/3.png")
    (tmp_path / "order.txt").write_text("bee\r\nwasp \r\n\r\nant\r\n", "utf-8-sig")
    for classes, label in ((None, 1), (["wasp", "ant", "bee"], 2), (tmp_path / "order.txt", 0)):
        assert labelled(dataset(tmp_path, classes=classes, train_share=0.5), "test")[0][1] == label


@pytest.mark.parametrize("pool", ["", "train/"])
def test_a_split_is_balanced_moves_with_the_folder_and_leaks_no_copy(tmp_path, fill, pool):
    fill(*(f"a/{pool}{name}/{n}.bmp" for name, count in (("ant", 30), ("bee", 10)) for n in range(count)))
    for path in list(tmp_path.glob("**/*.bmp")):
        shutil.copy(path, path.with_stem(f"copy of {path.stem}"))
    shutil.copytree(tmp_path / "a", tmp_path / "b")

    def contents(place, split, seed=0):
        files = dataset(tmp_path / place, train_share=0.4, split_seed=seed).files(split)
        return [(path.parent.name, path.read_bytes()) for path in files]

    seen, unseen = contents("a", "train"), contents("a", "test")
    assert Counter(name for name, _ in seen) == {"ant": 12, "bee": 4}
    assert len(set(seen + unseen)) == len(seen + unseen) == 40
    assert seen == contents("b", "train") != contents("a", "train", seed=1)


def test_an_unseen_copy_of_a_training_image_is_left_out(tmp_path, fill):
    fill("train/ant/1.png", "train/bee/2.png", "test/bee/3.png")
    shutil.copy(tmp_path / "train/bee/2.png", tmp_path / "test/bee/0.png")
    assert [path.name for path in dataset(tmp_path).files("test")] == ["3.png"]
    assert "2 training images and 1 unseen, leaving out 1 exact copy" in dataset(tmp_path).describe()


@pytest.mark.parametrize(
    ("shapes", "channels", "size"),
    [
        ([(28, 28)] * 3, 1, 28),
        ([(299, 299, 3)] * 3, 3, 299),
        ([(40, 90), (70, 50, 3), (300, 300)], 3, 50),
        ([(300, 400, 3), (250, 250, 3), (30, 30, 3)], 3, 224),
    ],
)
def test_size_and_colour_are_read_from_the_images(tmp_path, fill, shapes, channels, size):
    for number, shape in enumerate(shapes):
        fill(f"{number}/image.png", shape=shape)
    assert dataset(tmp_path).preprocessing() == Preprocessing(channels, size, size)


@pytest.mark.parametrize(
    ("names", "settings", "words"),
    [
        (["1.png", "2.png"], {}, "at least two classes, and has 0"),
        (["ant/1.png"], {}, "at least two classes, and has 1"),
        (["ant/1.png", "bee/1.png"], {"classes": ["ant", "ant"]}, "each once"),
        (["ant/1.png", "bee/1.png"], {"classes": ["ant", "be"]}, "bee is not a folder named after a class"),
        (["ant/1.png", "bee/1.png"], {"classes": 2}, "takes names"),
        (["ant/1.png", "bee/1.png"], {"size": 32, "resize": 16}, "at least size=32"),
    ],
)
def test_mistakes_are_named(tmp_path, fill, names, settings, words):
    fill(*names)
    with pytest.raises(InputError, match=words):
        labelled(dataset(tmp_path, **settings), "test")


def test_a_listed_class_finds_its_folder_however_it_is_spelt_in_unicode(tmp_path, fill):
    fill("cafe\u0301/1.png", "sea lion/2.png")
    found = labelled(dataset(tmp_path, classes=["sea\xa0lion", "caf\xe9"]), "test")
    assert [label for _, label in found] == [1, 0]


def pixels(data):
    files = data.files("test")
    return data.open("test", files, data.preprocessing()).images[torch.arange(len(files))]


def test_files_of_the_input_size_are_resized_and_cropped_as_by_torchvision(tmp_path, fill):
    fill("ant/1.png", "bee/2.png", shape=(32, 32, 3))
    steps = transforms.Compose([transforms.Resize(48), transforms.CenterCrop(32), transforms.PILToTensor()])
    expected = torch.stack([image for image, _ in ImageFolder(tmp_path, steps)])
    assert torch.equal(pixels(dataset(tmp_path, size=32, resize=48)), expected)


def test_an_external_file_of_the_input_size_is_resized_only_if_it_has_not_been(tmp_path, fill):
    fill("source.png", shape=(32, 32, 3))
    preprocessing, source = Preprocessing(3, 32, 48), Image.open(tmp_path / "source.png")
    steps = transforms.Compose([transforms.Resize(48), transforms.CenterCrop(32)])
    files = [tmp_path / "on-input.png", tmp_path / "on-file.png"]
    attacks = [Image.fromarray(np.asarray(image) ^ 7) for image in (steps(source), source)]
    for attack, path in zip(attacks, files, strict=True):
        attack.save(path)
    clean = preprocessing.read(source).expand(2, -1, -1, -1)
    found = ExternalImages(path=tmp_path).open(files, preprocessing).read(torch.arange(2), clean)
    assert np.array_equal(found.permute(0, 2, 3, 1), np.stack([attacks[0], steps(attacks[1])]))


def test_every_image_is_read_or_counted(tmp_path, fill):
    fill(
        "train/ant/1.ppm", "train/bee/2.gif", "val/ant/3.pcx", "val/bee/4.png", "val/5.png", "test/ant/6.png"
    )
    (tmp_path / "val/bee/4.png").rename(tmp_path / "val/bee/4")
    (tmp_path / "val/bee/7.dcm").write_bytes(bytes(128) + b"DICM")
    (tmp_path / "val/bee/notes.txt").write_text("stray")
    data = dataset(tmp_path)
    assert data.image_names(data.files("test")) == ["val/ant/3.pcx", "val/bee/4"]
    assert data.describe() == (
        "2 classes (ant, bee), 2 training images and 2 unseen, leaving out 1 file in the unused folder test "
        "and 1 file outside any class folder and 1 file in no format that is read"
    )
    (tmp_path / "val/bee/4").unlink()
    with pytest.raises(InputError, match=r"val/bee holds no image.*7\.dcm"):
        dataset(tmp_path)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    ("suffix", "channels"), [("png", 1), ("png", 3), ("tif", 1), ("tif", 3), ("pgm", 1), ("ppm", 3)]
)
def test_16_bit_files_keep_256_levels_whatever_they_use(tmp_path, bits, suffix, channels):
    levels = np.random.default_rng(0).integers(256, size=(16, 16, channels), dtype=np.uint16)
    for name, values in (("bright", levels), ("dark", levels // 32)):
        (tmp_path / name).mkdir()
        cv2.imwrite(
            tmp_path / name / f"1.{suffix}", (values * (2**bits - 1.0) / 255).round().astype("u2")[..., ::-1]
        )
    data = dataset(tmp_path)
    assert np.array_equal(pixels(data).permute(0, 2, 3, 1), np.stack([levels, levels // 32]))
    assert (f"{bits}-bit values" in data.describe()) == (bits < 16)
    if bits > 8:
        with pytest.raises(InputError, match=r"dataset\.bits"):
            pixels(dataset(tmp_path, bits=bits - 2))


@pytest.mark.parametrize("names", [["invalid", "valid"], ["control", "test"], ["car", "train"]])
def test_classes_named_like_splits_with_subfolders_are_not_guessed_at(tmp_path, fill, names):
    fill(*(f"{name}/{month}/1.png" for name in names for month in ("jan", "feb")))
    with pytest.raises(InputError, match=rf"dataset.classes=\[{','.join(names)}\]"):
        dataset(tmp_path)
    assert labelled(dataset(tmp_path, classes=names), "test") == ImageFolder(tmp_path).samples


def test_splits_under_other_names_are_not_taken_for_classes(tmp_path, fill):
    fill(*(f"{split}/{name}/1.png" for split in ("seg_train", "seg_test") for name in "ab"))
    with pytest.raises(InputError, match="rename them to train and test"):
        dataset(tmp_path)
    assert dataset(tmp_path, classes=["seg_test", "seg_train"]).classes == 2


@pytest.mark.parametrize(("offset", "outlier"), [(0, 65535), (32768, 32768)])
def test_16_bit_files_do_not_collapse_unmentioned(tmp_path, offset, outlier):
    for number, name in enumerate("aab"):
        values = np.random.default_rng(number).integers(4096, size=(16, 16), dtype=np.uint16) + offset
        values[0, 0] = outlier if name == "b" else offset
        (tmp_path / name).mkdir(exist_ok=True)
        cv2.imwrite(tmp_path / name / f"{number}.png", values)
    with pytest.raises(InputError, match="16 grey levels"):
        dataset(tmp_path)
    assert dataset(tmp_path, bits=16).bits == 16


def test_several_classes_may_be_named_like_splits_and_lie_inside_splits(tmp_path, fill):
    fill("a/car/1.png", "a/test/2.png", "a/train/3.png")
    assert labelled(dataset(tmp_path / "a"), "test") == ImageFolder(tmp_path / "a").samples
    fill(*(f"b/{split}/{name}/1.png" for split in ("train", "valid") for name in ("invalid", "valid")))
    for classes in (None, ["invalid", "valid"]):
        assert (
            labelled(dataset(tmp_path / "b", classes=classes), "test")
            == ImageFolder(tmp_path / "b/valid").samples
        )


SOURCES = ["test/ant/1.jpg", "test/ant/2.jpg", "test/bee/1.jpg", "test/bee/3.jpg"]


def twins(path):
    external = ExternalImages(path=path)
    return external.paired_rows(external.files(), SOURCES)


def test_files_find_their_sources_by_name(tmp_path, fill):
    fill("3.png", "bee/1.png", "bee/2.png", "other.png")
    assert twins(tmp_path) == {3: 0, 2: 2}
    fill("1.png")
    with pytest.raises(InputError, match=r"test/ant/1\.jpg or test/bee/1\.jpg"):
        twins(tmp_path)


@pytest.mark.parametrize("sources", [{"indices": [3, 0]}, {"names": ["3.jpg", "ant/1.jpg"]}])
@pytest.mark.parametrize("layout", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_an_archive_names_its_sources_and_has_either_layout(tmp_path, sources, layout):
    images = np.random.default_rng(0).random((2, 8, 8, 3), np.float32)
    np.savez(tmp_path / "made.npz", x=images.transpose(layout), **sources)
    assert twins(tmp_path / "made.npz") == {3: 0, 0: 1}
    rows = ExternalImages(path=tmp_path / "made.npz").open([], Preprocessing(3, 8, 8))
    assert np.array_equal(rows.read(torch.arange(2), None), images.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": np.zeros((3, 8, 8))}, "holds 3 images, and the data set has 4"),
        ({"x": np.zeros((2, 8, 8)), "indices": [1, 1]}, "two images made from test/ant/2.jpg"),
        ({"x": np.zeros((1, 8, 8)), "indices": [-1]}, "from 0 to 3"),
        ({"x": np.zeros((1, 8, 8)), "names": ["9.png"]}, "No image"),
        ({"x": np.zeros((4, 9, 9))}, "not N x 1 x 8 x 8"),
        ({"x": np.full((4, 8, 8), 200.0)}, "divide by 255"),
        ({"x": np.full((4, 8, 8), np.nan)}, r"outside \[0, 1\]"),
        ({"x": np.array([print] * 4)}, "plain arrays"),
        ({"images": np.zeros((4, 8, 8))}, "as the array x"),
    ],
)
def test_a_wrong_archive_is_refused(tmp_path, arrays, words):
    def read(path):
        twins(path)
        return ExternalImages(path=path).open([], Preprocessing(1, 8, 8)).read(torch.arange(1), None)

    np.savez(tmp_path / "made.npz", **arrays)
    with pytest.raises(InputError, match=words):
        read(tmp_path / "made.npz")

"""Data sets in the layouts that they are published in."""

import hashlib
import io
import json
import pickle
import shutil
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import torchvision
from PIL import Image
from scipy.io import savemat

from advsieve.data import CIFAR10, CIFAR100, SVHN, ImageNet, TinyImageNet, folder_dataset
from advsieve.data.images import Preprocessing
from advsieve.errors import InputError, NotRunError

PIXELS = np.random.default_rng(0).integers(256, size=(40, 32, 32, 3), dtype=np.uint8)
WORDNET_IDS = list(ImageNet(name="", data_root="").class_names())


def write(root, files):
    """A number stands for that image of `PIXELS`, stored without loss."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, int):
            Image.fromarray(PIXELS[content]).save(root / name, "PNG")
        else:
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def read(dataset, split="test"):
    """Return the label of each image, by its number in `PIXELS`."""
    opened = dataset.open(split, dataset.files(split), Preprocessing(3, 32, 32))
    images = opened.images[torch.arange(len(opened.labels))].permute(0, 2, 3, 1).numpy()
    numbers = [int(np.flatnonzero((image == PIXELS).all((1, 2, 3)))[0]) for image in images]
    return dict(zip(numbers, opened.labels.tolist(), strict=True))


def at(root, kind=folder_dataset, **settings):
    return kind(name="data", data_root=root, path=root, **settings)


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def test_cifar100_is_downloaded_and_read_with_its_fine_labels(tmp_path, host, monkeypatch):
    folder, theirs = tmp_path / "made" / "cifar-100-python", torchvision.datasets.CIFAR100
    for name, rows, labels in (("train", [0, 1], [5, 6]), ("test", [2, 3], [99, 0])):
        data = PIXELS[rows].transpose(0, 3, 1, 2).reshape(2, -1)
        write(folder, {name: pickle.dumps({"data": data, "fine_labels": labels, "coarse_labels": [1, 1]})})
        monkeypatch.setattr(theirs, f"{name}_list", [[name, md5(folder / name)]])
    write(folder, {"meta": pickle.dumps({"fine_label_names": []})})
    monkeypatch.setitem(theirs.meta, "md5", md5(folder / "meta"))
    shutil.make_archive(host.folder / "cifar", "gztar", folder.parent)
    monkeypatch.setattr(theirs, "url", f"{host.url}/cifar.tar.gz")
    dataset = CIFAR100(name="cifar100", data_root=tmp_path / "data")
    with pytest.raises(NotRunError, match="Could not download"):  # These are not the published bytes.
        dataset.files("test")
    assert not list((tmp_path / "data").iterdir())
    monkeypatch.setattr(theirs, "tgz_md5", md5(host.folder / "cifar.tar.gz"))
    assert read(dataset) == read(at(folder, CIFAR100)) == read(at(folder.parent, CIFAR100)) == {2: 99, 3: 0}
    assert read(dataset, "train") == {0: 5, 1: 6}
    assert sorted(set(dataset.class_names())) == dataset.class_names()
    assert len(dataset.class_names()) == 100


def test_svhns_label_10_is_the_digit_0(tmp_path, host, monkeypatch):
    for split, rows in (("train", [0, 1]), ("test", [2, 3])):
        path = host.folder / f"{split}_32x32.mat"
        savemat(path, {"X": PIXELS[rows].transpose(1, 2, 3, 0), "y": np.array([[10], [9]], np.uint8)})
        entry = [f"{host.url}/{path.name}", path.name, md5(path)]
        monkeypatch.setitem(torchvision.datasets.SVHN.split_list, split, entry)
    assert read(SVHN(name="svhn", data_root=tmp_path)) == {2: 0, 3: 9}
    assert (
        read(SVHN(name="svhn", data_root=tmp_path), "train")
        == read(at(host.folder, SVHN), "train")
        == {0: 0, 1: 9}
    )


def test_tiny_imagenets_validation_images_go_by_their_annotations(tmp_path, host, monkeypatch):
    folder, (first, second) = tmp_path / "made" / "tiny-imagenet-200", WORDNET_IDS[1:3]
    files = {
        "wnids.txt": "\n".join(WORDNET_IDS[199::-1]),
        f"train/{first}/images/{first}_0.JPEG": 0,
        f"train/{first}/{first}_boxes.txt": f"{first}_0.JPEG\t0\t10\t63\t58",
        f"train/{second}/images/{second}_0.JPEG": 1,
        "val/val_annotations.txt": f"val_0.JPEG\t{second}\t0\t32\t44\t62\nval_1.JPEG\t{first}\t5\t5\t9\t9\n",
        "val/images/val_0.JPEG": 2,
        "val/images/val_1.JPEG": 3,
        "test/images/test_0.JPEG": 4,
    }
    write(folder, files)
    shutil.make_archive(host.folder / "tiny", "zip", folder.parent)
    monkeypatch.setattr("advsieve.data.imagenet.TINY_URL", f"{host.url}/tiny.zip")
    monkeypatch.setattr("advsieve.data.imagenet.TINY_MD5", md5(host.folder / "tiny.zip"))
    tiny = TinyImageNet(name="tiny_imagenet", data_root=tmp_path / "data")
    assert (read(tiny, "train"), read(tiny)) == ({0: 1, 1: 2}, {2: 2, 3: 1})
    assert tiny.shown_names()[1] == "goldfish"
    assert (read(at(folder), "train"), read(at(folder))) == ({0: 0, 1: 1}, {2: 1, 3: 0})
    (folder / "val" / "val_annotations.txt").unlink()
    with pytest.raises(InputError, match="no class in common"):
        at(folder)


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        ("id,label\na,0\nb c,2\n007,1\n", {}),
        ("\ufeffLabel;File Name\r\n0;a.png\r\n\r\n2;b c.png\r\n1;007.png", {}),
        ("sep=;\nOur images, 2024\n;;\nid;note;label\na;x, y;0\nb c;;2\n007;;1\n", {}),
        ("a.png\t0\nb c.png\t2\n007.png\t1\n", {}),
        (',path,class\n0,./images/a.png,cat\n1,images\\b c.png,"猫, big"\n2,images/007.png,dog\n', {}),
        ("name,diagnosis\n007, 2.0\na, 1.0\nb c, 10.0\na,1\ngone,1\nunlabelled,\n", {}),
        (
            "id,label,fine\na,x,bee\nb c,x,ant\n007,x,cow\n",
            {"columns": ("id", "fine"), "classes": ["bee", "cow", "ant"]},
        ),
        ("id,label\na,1\nb c,3\n007,2\n", {"classes": ["x", "y", "z"], "first_label": 1}),
    ],
)
def test_a_flat_folder_takes_its_labels_from_a_table(tmp_path, table, settings):
    write(tmp_path, {"images/a.png": 0, "images/b c.png": 1, "images/007.png": 2, "images/unlabelled.png": 3})
    write(tmp_path, {"labels.csv": table})
    assert read(at(tmp_path, **settings)) == {0: 0, 1: 2, 2: 1}
    assert "1 file without a label" in at(tmp_path, **settings).describe()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (b"id,label\na,1\nb,10\n", "may start at 1"),
        (b"id,label\na,0\nb,10\n", "classes are 0 to 9"),
        (b"id,label\na,cat\nb,wolf\n", "name no class: wolf"),
        (b"id,label\na,0\na,1\n", "two labels"),
        (b"id,x,y\na,0,1\n", r"dataset\.columns"),
        (b"id,label\nq,0\n", "No row"),
        (b"id,label\na,\xe9\n", "UTF-8"),
        (b"", "Cannot read labels"),
    ],
)
def test_a_table_that_would_mislabel_is_refused(tmp_path, table, words):
    write(tmp_path, {"a.png": 0, "b.png": 1, "truth.csv": table})
    with pytest.raises(InputError, match=words):
        read(at(tmp_path, CIFAR10, labels=tmp_path / "truth.csv"))


def test_spellings_do_not_split_a_class_or_lose_an_image(tmp_path):
    write(tmp_path, {"cafe\u0301.png": 0, "b.png": 1, "labels.csv": "id,label\ncaf\u00e9,Cat\nb,cat\n"})
    with pytest.raises(InputError, match="Cat and cat may be one class"):
        at(tmp_path)
    assert read(at(tmp_path, classes=["cat", "Cat"])) == {0: 1, 1: 0}


def test_a_table_beside_class_folders_is_only_notes(tmp_path):
    write(
        tmp_path, {"ant/a.png": 0, "ant/b.png": 1, "bee/c.png": 2, "notes.csv": "id,category\na,z\nb,y\nc,x"}
    )
    assert read(at(tmp_path)) == {0: 0, 1: 0, 2: 1}
    write(tmp_path, {"notes.csv": "id,category\na,z\nb,y"})
    assert read(at(tmp_path)) == {0: 0, 1: 0, 2: 1}
    write(tmp_path / "split", {"train/ant/a.png": 0, "train/ant/b.png": 1, "train/bee/c.png": 2})
    write(tmp_path / "split", {"notes.csv": "id,category\na,z\nb,y\nc,x"})
    assert read(at(tmp_path / "split"), "train") == {0: 0, 1: 0, 2: 1}


def test_a_competitions_training_images_are_divided_and_its_test_images_left_out(tmp_path):
    write(
        tmp_path, {f"train_images/{number}.png": number for number in range(20)} | {"test_images/1.png": 30}
    )
    rows = "".join(f"{number},{number % 2}\n" for number in range(20))
    write(tmp_path, {"train.csv": f"id,target\n{rows}", "sample_submission.csv": "id,target\n1,0\n"})
    training, unseen = (read(at(tmp_path, train_share=0.4), split) for split in ("train", "test"))
    assert sorted(training.values()) == [0] * 4 + [1] * 4
    assert sorted([*training.items(), *unseen.items()]) == [(number, number % 2) for number in range(20)]
    (tmp_path / "train.csv").unlink()
    with pytest.raises(InputError, match="seem to be splits"):
        at(tmp_path)


def devkit():
    meta, packed = io.BytesIO(), io.BytesIO()
    synsets = np.array([(1, WORDNET_IDS[305]), (2, WORDNET_IDS[7])], [("ILSVRC2012_ID", "O"), ("WNID", "O")])
    savemat(meta, {"synsets": synsets})
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in {
            "meta.mat": meta.getvalue(),
            "ILSVRC2012_validation_ground_truth.txt": b"2\n1\n",
        }.items():
            member = tarfile.TarInfo(f"ILSVRC2012_devkit_t12/data/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


ONE, TWO = "ILSVRC2012_val_00000001", "ILSVRC2012_val_00000002"
IMAGENET_TABLES = {
    "images.csv": f"ImageId,URL,TrueLabel,TargetClass\n{ONE},u,8,5\n{TWO},u,306,779\n",
    "LOC_val_solution.csv": f"ImageId,PredictionString\n{ONE},{WORDNET_IDS[7]} 1 2 3 4\n"
    f"{TWO},{WORDNET_IDS[305]} 1 2 3 4 \n",
    "val.txt": f"{ONE}.JPEG 7\n{TWO}.JPEG 305\nILSVRC2012_val_00000003.JPEG 0\n",
    "ILSVRC2012_devkit_t12.tar.gz": devkit(),
}


@pytest.mark.parametrize("name", IMAGENET_TABLES)
def test_imagenets_flat_folder_is_labelled_by_any_usual_file(tmp_path, name):
    write(tmp_path, {f"val/{ONE}.JPEG": 0, f"val/{TWO}.JPEG": 1, name: IMAGENET_TABLES[name]})
    assert (
        read(at(tmp_path, ImageNet))
        == read(at(tmp_path / "val", ImageNet, labels=tmp_path / name))
        == {0: 7, 1: 305}
    )


def write_parquet(path, numbers, labels, names=None):
    def encoded(number):
        Image.fromarray(PIXELS[number]).save(file := io.BytesIO(), "PNG")
        return {"bytes": file.getvalue(), "path": None}

    features = (
        {"huggingface": json.dumps({"info": {"features": {"label": {"names": names}}}})} if names else None
    )
    path.parent.mkdir(exist_ok=True)
    table = pa.table({"image": list(map(encoded, numbers)), "label": labels}, metadata=features)
    pq.write_table(table, path, row_group_size=3)


def test_parquet_splits_keep_the_hubs_classes_and_share_no_image(tmp_path):
    names = ["ship", "cat"]
    write_parquet(tmp_path / "data" / "train-00000-of-00001.parquet", [0, 1], [0, 1], names)
    write_parquet(tmp_path / "data" / "validation-00000-of-00002.parquet", [2, 3, 4, 5], [1, 0, 0, 1], names)
    write_parquet(tmp_path / "data" / "validation-00001-of-00002.parquet", [0, 6], [0, 1], names)
    write_parquet(tmp_path / "data" / "test-00000-of-00001.parquet", [7], [-1], names)
    own = at(tmp_path)
    assert (own.class_names(), own.size) == (names, 32)
    assert read(own) == {2: 1, 3: 0, 4: 0, 5: 1, 6: 1}
    assert "2 training images and 5 unseen, leaving out 1 exact copy" in own.describe()
    assert read(at(tmp_path, CIFAR10), "train") == {0: 8, 1: 3}
    images = own.open("test", own.files("test"), own.preprocessing()).images
    assert np.array_equal(images[torch.tensor([4, 0, 3])].permute(0, 2, 3, 1), PIXELS[[6, 2, 5]])
    with pytest.raises(InputError, match="not among these 1000"):
        read(at(tmp_path, ImageNet))
    for path in tmp_path.glob("data/val*"):
        path.unlink()
    with pytest.raises(InputError, match="withheld"):
        at(tmp_path)
    write(tmp_path, {"data/train-00000-of-00001.parquet": b"version https://git-lfs.github.com/spec/v1"})
    with pytest.raises(InputError, match=r"Cannot read .*train-00000"):
        at(tmp_path)


def test_one_parquet_split_is_divided_by_class(tmp_path):
    write_parquet(
        tmp_path / "train.parquet", range(20), ["odd" if number % 2 else "even" for number in range(20)]
    )
    training, unseen = (read(at(tmp_path, train_share=0.4), split) for split in ("train", "test"))
    assert sorted(training.values()) == [0] * 4 + [1] * 4
    assert sorted([*training.items(), *unseen.items()]) == [(number, number % 2) for number in range(20)]

"""A user's own model: its name, its weights, its code in the cache's keys, and settings that misfit."""

import importlib
import shutil
import sys
import textwrap

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from advsieve.models import CNN

SMALL = ("attack=fgsm", "samples.evaluation=12", "samples.calibration=40")
NETWORKS = """
import torch
from torch import nn
from advsieve.models import CNN
from {name}_helper import prepare

class Net(CNN):
    def forward(self, images):
        return super().forward(prepare(images))

    @classmethod
    def create(cls, width: int = 1):
        return cls()

class Dropping(CNN):
    def forward(self, images):
        return super().forward(nn.functional.dropout(images, 0.1))

class Batchwise(CNN):
    def forward(self, images):
        return super().forward(images - images.mean())

def named(name):
    assert name == "wide"
    return CNN()

def centred(mean):
    return CNN()

def partly_trained():
    network = CNN()
    network[3].weight = nn.Parameter(torch.linspace(0, 1, 64 * 32 * 9).view(64, 32, 3, 3), False)
    return network

class Configured(CNN):
    def forward(self, images):
        with open(__file__ + ".shift") as file:
            return super().forward(images.roll(int(file.read()), 2))

def seeded():
    torch.manual_seed(1)
    return CNN()
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Writes a user's two modules, and has the next command import them anew."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(helper="def prepare(images):\n    return images\n", more=""):
        (tmp_path / "mine.py").write_text(NETWORKS.format(name="mine") + textwrap.dedent(more))
        (tmp_path / "mine_helper.py").write_text(helper)
        for name in ("mine", "mine_helper"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        importlib.invalidate_caches()

    write()
    return write


@pytest.fixture(scope="module")
def weights(reference):
    (path,) = reference.workdir.glob("cache/targets/*/*weights.safetensors")
    return path


def test_a_mended_helper_is_measured_anew_and_the_model_goes_by_its_own_name(
    bench, reference, package, weights
):
    job = (
        *SMALL,
        "model=resnet20",
        "model._target_=mine.Net",
        f"model.checkpoint={weights}",
        "allow_misfit=true",
    )
    package("def prepare(images):\n    return images.roll(3, 2)\n")
    faulty = bench.run(*job)
    package()
    mended = bench.run(*job)
    assert faulty["clean_accuracy"] < mended["clean_accuracy"] == reference.result()["clean_accuracy"]
    assert faulty["code"]["model"] != mended["code"]["model"]
    assert mended["conditions"]["model"] == "Net"


def test_a_trained_target_outlives_comments_and_edits_elsewhere(new_bench, package):
    bench, job = new_bench(), (*SMALL, "model=cnn", "model._target_=mine.Net", "model.training.epochs=2")
    bench.run(*job)
    package(
        "# A note.\n\n\ndef prepare(images):\n    # Another.\n    return images\n\nUNUSED = 3\n",
        "class Other: ...",
    )
    assert bench.run(*job)["job"]["computed"] == {}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_weights_that_come_with_a_model_are_trained_only_if_asked(bench, reference, weights, tmp_path):
    network, path = CNN(), tmp_path / "net (1).pt"
    network.load_state_dict(load_file(weights))
    torch.jit.script(network).save(path)
    job = (*SMALL, "model=cnn", "model._target_=torch.jit.load", f"+model.f={path}")
    result = bench.run(*job)
    assert result["clean_accuracy"] == reference.result()["clean_accuracy"]
    assert result["conditions"]["model"] == "net (1).pt"
    retrained = bench.run(*job, "model.retrain=true", "model.training.epochs=1")
    assert retrained["settings"]["model.weights"].startswith("fine-tuned")
    network[-1].bias.data[3] += 1000
    torch.jit.script(network).save(path)
    assert "no better than guessing" in bench.run(*job)["doubts"][0]


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("Dropping", "dropout"),
        ("Batchwise", "others in its batch"),
        ("seeded", "model.retrain=true"),
        ("partly_trained", "model.retrain=true"),
        ("centred", "+model.arguments.mean"),
        ("torch", "not a class or a function"),
    ],
)
def test_a_model_that_would_mislead_is_refused(bench, package, capsys, target, words):
    assert bench.status(*SMALL, "model=cnn", f"model._target_=mine.{target}") == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ("model._target_=mine.named +model.name=wide", "wide"),
        ("model._target_=mine.centred +model.arguments.mean=1", "centred"),
        ("model._target_=mine.Net.create +model.width=2", "Net.create"),
    ],
)
def test_any_callable_gets_its_own_arguments(bench, package, weights, overrides, name):
    result = bench.run(*SMALL, "model=cnn", f"model.checkpoint={weights}", *overrides.split())
    assert result["conditions"]["model"] == name


def test_a_file_that_the_model_reads_by_itself_counts(bench, package, weights, tmp_path):
    accuracies = []
    for shift in ("0", "3"):
        (tmp_path / "mine.py.shift").write_text(shift)
        job = (
            "model=cnn",
            "model._target_=mine.Configured",
            f"model.checkpoint={weights}",
            "allow_misfit=true",
        )
        accuracies.append(bench.run(*SMALL, *job)["clean_accuracy"])
    assert accuracies[1] < accuracies[0]


def test_of_two_sets_of_weights_none_is_guessed(bench, reference, weights, tmp_path, capsys):
    content = {"epoch": 3, "state_dict": CNN().state_dict(), "state_dict_ema": load_file(weights)}
    torch.save(content | {"criterion": {"weight": torch.ones(10)}}, tmp_path / "both.pt")
    job = (*SMALL, f"model.checkpoint={tmp_path / 'both.pt'}")
    assert bench.status(*job) == 2
    assert "several sets of weights: state_dict, state_dict_ema." in capsys.readouterr().err
    chosen = bench.run(*job, "model.checkpoint_key=state_dict_ema")
    assert chosen["clean_accuracy"] == reference.result()["clean_accuracy"]


def test_a_path_may_hold_commas(bench, weights, tmp_path):
    path = shutil.copy(weights, tmp_path / "a,b.safetensors")
    assert bench.run(*SMALL, f"model.checkpoint={path}")["clean_accuracy"] > 0.8


def test_bad_yaml_is_named_with_its_line(bench, tmp_path, capsys):
    (tmp_path / "attack").mkdir()
    (tmp_path / "attack" / "mine.yaml").write_text("_target_: advsieve.attacks.PGD\neps: 0.1\n steps: 3\n")
    assert bench.status(f"hydra.searchpath=[file://{tmp_path}]", "attack=mine") == 2
    assert "mine.yaml, line 3" in capsys.readouterr().err


def test_another_class_order_stops_the_job_unless_it_was_given(bench, digits, weights, tmp_path, capsys):
    names = list("abcdefghij")
    names[1], names[7] = names[7], names[1]
    with np.load(digits / "test.npz") as arrays:
        for row, (image, label) in enumerate(zip(arrays["x"][:300], arrays["y"], strict=False)):
            (tmp_path / "data" / names[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image[..., 0]).save(tmp_path / "data" / names[label] / f"{row}.png")
    job = (*SMALL, "dataset=folder", f"dataset.path={tmp_path / 'data'}", f"model.checkpoint={weights}")
    job += ("model.mean=0.1307", "model.std=0.3081")
    assert bench.status(*job) == 2
    assert f"the class order [{','.join(names)}]" in capsys.readouterr().err
    listed = tmp_path / "классы [1].txt"
    listed.write_text("\n".join(names))
    right = bench.run(*job, f"dataset.classes={listed}")
    assert right["doubts"] == []
    meant = bench.run(*job, f"dataset.classes=[{','.join(sorted(names))}]")
    assert f"{right['clean_accuracy']:.1%} with the class order" in meant["doubts"][0]


def test_another_normalisation_stops_the_job_unless_it_was_given(
    new_bench, real_split, reference_data, tmp_path, capsys
):
    images, labels = (part[:300] for part in real_split("cifar10", "test"))
    # A network that wants the grey levels themselves.
    state = load_file(reference_data / "weights" / "cifar10-resnet20.safetensors")
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 1, 3, 1, 1)
    state["bn1.running_mean"] += (state["conv1.weight"] * (mean - 0.5) / std).sum((1, 2, 3))
    state["conv1.weight"] *= 0.5 / std
    torch.save(state, tmp_path / "net.pt")
    np.savez(tmp_path / "test.npz", x=images.permute(0, 2, 3, 1), y=labels)
    job = (*SMALL, "dataset=cifar10", f"dataset.path={tmp_path}", "model=resnet20", "samples.fit=9")
    bench, job = new_bench(), (*job, f"model.checkpoint={tmp_path / 'net.pt'}")
    assert bench.status(*job) == 2
    assert "Set model.mean=[0.5] model.std=[0.5]" in capsys.readouterr().err
    assert bench.run(*job, "model.mean=0.5", "model.std=0.5")["doubts"] == []
    assert bench.status("-m", *job, "model.mean=0", "model.std=1", f"export={tmp_path / 'bundles'}") == 0
    (doubt,) = bench.result(0)["doubts"]
    assert "mean [0.5]" in doubt
    assert doubt in capsys.readouterr().out
    assert doubt in (tmp_path / "bundles" / "0" / "bundle.json").read_text()


def test_an_adaptive_attack_is_named_by_the_method_that_ran(bench):
    job = ("-m", "attack=adaptive", "attack.steps=5", "samples.evaluation=5", "detector=ebd,spectral")
    assert bench.status(*job, "attack.method=orthogonal", "attack.check_images=0") == 0
    assert [bench.result(number)["settings"]["attack.method"] for number in (0, 1)] == [
        "queries",
        "orthogonal",
    ]

"""`evaluate` and `fit`, as a notebook calls them."""

import copy
import logging
import os
import random
import signal
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

import advsieve
from advsieve.attacks import FGSM, PGD, UAP, Attack, DeepFool, Mix
from advsieve.config import locations
from advsieve.detectors import EBD, Detector, LHEResNet, Needs, Trapdoor
from advsieve.errors import InputError
from advsieve.models import CNN
from advsieve.models.design import TargetDesign
from advsieve.models.target import Target
from advsieve.pixels import as_float
from advsieve.spec import ObjectSpec

FEW = {"samples": {"fit": 60, "calibration": 40, "evaluation": 30}, "dataset": "mnist"}


@pytest.fixture(scope="module")
def weights(reference):
    (path,) = reference.workdir.glob("cache/targets/*/*weights.safetensors")
    return path


@pytest.fixture(scope="module")
def model(weights):
    return TargetDesign(ObjectSpec("advsieve.models.CNN", {}), [0.1307], [0.3081]).load(weights)


@pytest.fixture(scope="module")
def data(digits):
    with np.load(digits / "test.npz") as arrays:
        return torch.from_numpy(arrays["x"]).permute(0, 3, 1, 2), torch.from_numpy(arrays["y"])


class Confidence(Detector):
    needs = Needs(target=True)

    def __init__(self, sign=-1):
        super().__init__()
        self.sign = sign

    def measure(self, images):
        return self.sign * self.target.logits(images).softmax(1).amax(1)


@pytest.mark.parametrize(
    ("attack", "detector", "overrides"),
    [
        ("pgd", "ebd", "attack=pgd detector=ebd"),
        (DeepFool(margin=2), "mahalanobis", "attack=deepfool attack.margin=2 detector=mahalanobis"),
        (
            PGD(eps=0.2),
            LHEResNet(backbone="test_resnet"),
            "attack=pgd attack.eps=0.2 detector=lhe_resnet detector.backbone=test_resnet",
        ),
    ],
)
def test_the_same_settings_give_the_command_lines_numbers(
    bench, weights, model, data, attack, detector, overrides
):
    job = ("model=cnn", f"model.checkpoint={weights}", "samples.evaluation=40", "seed=3", *overrides.split())
    expected = bench.run(*job)
    samples = {"fit": 100, "evaluation": 40}
    (result,) = advsieve.evaluate(model, data, attack, detector, dataset="mnist", samples=samples, seed=3)
    found = result.to_dict()
    for key in ("rates", "threshold", "attack_sizes", "evaluation_indices"):
        assert found[key] == expected[key]
    assert result.scores.attacked == pytest.approx(bench.scores()["attacked_score"].to_numpy(), rel=1e-12)


def test_the_caller_finds_all_as_it_was(model, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model, detector = copy.deepcopy(model).train(), LHEResNet(backbone="test_resnet")

    def state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        tensors = [each.sum().item() for part in (model, detector) for each in part.state_dict().values()]
        loggers = [logging.getLogger(name).level for name in ("pytorch_lightning", "lightning_fabric")]
        flags = torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic
        return (
            generators,
            handlers,
            tensors,
            loggers,
            flags,
            model.training,
            torch.get_num_threads(),
            torch.is_grad_enabled(),
        )

    with torch.no_grad():
        before = state()
        advsieve.evaluate(model, data, "pgd", detector, **FEW)
        assert state() == before
    assert all(each.requires_grad and each.grad is None for each in model.parameters())
    assert [path.name for path in tmp_path.iterdir() if not path.name.startswith("torchinductor")] == []


def test_ctrl_c_in_training_is_an_ordinary_interrupt(model, data, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("advsieve.training.module.TaskModule.training_step", interrupt)
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        advsieve.evaluate(model, data, "fgsm", LHEResNet(backbone="test_resnet"), **FEW)
    assert signal.getsignal(signal.SIGINT) is handler


def test_every_form_of_the_data_gives_one_result(model, data):
    images, labels = (part[:300] for part in data)

    class Pictures(torch.utils.data.Dataset):
        def __len__(self):
            return len(images)

        def __getitem__(self, row):
            return Image.fromarray(images[row, 0].numpy()), int(labels[row])

    forms = [
        (images, labels),
        (images.double() / 255, labels.tolist()),
        (images.permute(0, 2, 3, 1).numpy(), labels.numpy()[:, None]),
        torch.utils.data.TensorDataset(images / 255, labels),
        Pictures(),
    ]
    first, *others = (advsieve.evaluate(model, form, "fgsm", **FEW)[0].rates for form in forms)
    assert all(each == first for each in others)


def test_classes_from_a_notebook_are_cached_by_what_they_do(model, data, tmp_path):
    cell = {}
    exec("def scaled(scores): return -scores", cell)
    cell |= {"Confidence": Confidence, "__name__": "__main__"}
    exec("class Mine(Confidence):\n def measure(self, images): return scaled(super().measure(images))", cell)

    class Darken(Attack):
        def craft(self, model, images, goal):
            return images * 0.1

    def run(detector):
        attacks = [Mix(attacks={"a": DeepFool()}), Darken()]
        return advsieve.evaluate(model, data, attacks, detector, workdir=tmp_path, **FEW)

    first = run(cell["Mine"](1))
    assert first.to_frame()[["attack", "detector"]].to_numpy().tolist() == [
        ["mix", "Mine"],
        ["Darken", "Mine"],
    ]
    assert first[0].auroc > 0.9
    assert [each.job["computed"] for each in run(cell["Mine"](1))] == [{}, {}]
    assert run(cell["Mine"](-1))[0].auroc == pytest.approx(1 - first[0].auroc)
    exec("def scaled(scores): return scores", cell)
    again = run(cell["Mine"](1))[0]
    assert (again.auroc, set(again.job["computed"])) == (pytest.approx(1 - first[0].auroc), {"scores"})


def test_a_study_is_logged_and_reported(model, data, new_bench, tmp_path):
    from advsieve.cli import main

    bench = new_bench()
    (result,) = advsieve.evaluate(
        model, data, FGSM(eps=0.2), EBD(), workdir=bench.workdir, study="mine", **FEW
    )
    (run,) = bench.runs("params.detector = 'ebd'")
    assert run.data.metrics["auroc"] == result.auroc
    assert main(["report", f"workdir={bench.workdir}", "--results", str(tmp_path)]) == 0
    assert pd.read_csv(tmp_path / "mine.csv")["attack.eps"].tolist() == [0.2]


def test_a_fitted_detector_is_saved_and_loaded_with_its_model(model, data, tmp_path):
    images = data[0][:400]
    detector = advsieve.fit(Confidence(), model, images, attack="deepfool", fpr=0.1)
    fresh = data[0][400:]
    assert 0.03 < detector.flag(fresh).float().mean() < 0.2
    assert detector.description.plain.can_clear
    detector.save(tmp_path / "bundle")
    allow = detector.description.classes()
    with pytest.raises(InputError, match="can run any code"):
        advsieve.load_detector(tmp_path / "bundle", allow=allow)
    loaded = advsieve.load_detector(tmp_path / "bundle", model=model, allow=allow)
    assert torch.equal(loaded.score(fresh), detector.score(fresh))


def test_images_need_not_be_square_and_a_training_split_can_be_given(model, data, digits):
    wide = nn.Sequential(nn.ZeroPad2d((0, -4, 0, 0)), model)
    images = nn.functional.pad(data[0], (0, 4))
    assert advsieve.fit("spectral", wide, images[:200], attack=FGSM(eps=0.3)).score(images[:3]).shape == (3,)
    with pytest.raises(InputError, match="training_data"):
        advsieve.evaluate(model, data, "fgsm", "trapdoor", **FEW)
    with np.load(digits / "train.npz") as arrays:
        results = advsieve.evaluate(
            model, data, "fgsm", Trapdoor(), training_data=(arrays["x"], arrays["y"]), **FEW
        )
    assert results[0].clean_accuracy != advsieve.evaluate(model, data, "fgsm", **FEW)[0].clean_accuracy


def test_a_detector_that_holds_a_copy_of_the_model_loads_with_it(model, data, tmp_path):
    detector = advsieve.fit("sid", model, *data, training_data=[part[:64] for part in data], **FEW)
    detector.save(tmp_path)
    assert torch.equal(
        advsieve.load_detector(tmp_path, model=model).score(data[0][:9]), detector.score(data[0][:9])
    )


def test_a_detector_is_not_fitted_on_the_universal_change_that_it_meets(model, data, tmp_path):
    advsieve.evaluate(model, data, UAP(eps=0.5, steps=20, seed=4), "spectral", workdir=tmp_path, **FEW)
    assert len({path.name for path in tmp_path.glob("cache/attacks/*/*state.safetensors")}) == 2


def test_a_users_detector_keeps_its_weights_and_is_told_apart_by_them(model, data):
    class Weighted(Confidence):
        def __init__(self, channels=3, seed=0):
            super().__init__(nn.Parameter(torch.zeros(())))

    detectors = Weighted(), Weighted()
    for detector, sign in zip(detectors, (-1.0, 1.0), strict=True):
        detector.load_state_dict({"sign": torch.tensor(sign)})
    results = advsieve.evaluate(model, data, "deepfool", detectors, seed=1, **FEW)
    assert results[0].auroc == pytest.approx(1 - results[1].auroc)
    assert results[0].auroc > 0.9
    assert len(results.leaderboard()) == 2


def changed(detector):
    detector.bit_depth = 3
    return detector


MISTAKES = {
    "must lie in": lambda model, images, labels: {"data": (as_float(images) * 3 - 1, labels)},
    "no labels": lambda model, images, labels: {"data": images},
    "for each of the 1003": lambda model, images, labels: {"data": (images, labels[1:])},
    "labels span 1 to 10": lambda model, images, labels: {"data": (images, labels + 1)},
    "class order": lambda model, images, labels: {"data": (images, (labels + 1) % 10)},
    "pass its dataset": lambda model, images, labels: {"data": torch.utils.data.DataLoader(images)},
    "Check their channels": lambda model, images, labels: {"model": CNN(channels=3)},
    "probabilities": lambda model, images, labels: {"model": nn.Sequential(model, nn.Softmax(1))},
    "Normalise inside the model": lambda model, images, labels: {"model": Target(model, [0.0], [255.0])},
    "no attack named pdg": lambda model, images, labels: {"attacks": "pdg"},
    "an instance of": lambda model, images, labels: {"detectors": EBD},
    "was changed after": lambda model, images, labels: {"detectors": changed(EBD())},
    "for the whole job": lambda model, images, labels: {"attacks": PGD(pixels="float")},
    "takes attacks=": lambda model, images, labels: {"attack": "fgsm"},
    "fprs": lambda model, images, labels: {"fprs": 0.1},
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named(model, data, words):
    with pytest.raises(InputError, match=words):
        advsieve.evaluate(**{"model": model, "data": data} | FEW | MISTAKES[words](model, *data))


def test_the_example_runs_without_hydra_or_mlflow(tmp_path):
    script = locations.ROOT / "examples" / "from_a_model.py"
    code = (
        f"import runpy, sys; sys.argv = ['', {str(tmp_path)!r}]; runpy.run_path({str(script)!r});"
        "assert not {'hydra', 'omegaconf', 'mlflow'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"MPLBACKEND": "Agg"})
    table = pd.read_csv(tmp_path / "results.csv").set_index(["attack", "detector"])
    assert table.loc[("fgsm", "spectral"), "detection_rate"] > 0.9
    assert (tmp_path / "roc.png").stat().st_size > 0

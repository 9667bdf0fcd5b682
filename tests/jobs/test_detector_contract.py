"""Every detector config, through a whole job and out again as a bundle."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from advsieve import load_detector
from advsieve.config import locations
from advsieve.detectors import Detector
from advsieve.errors import InputError
from advsieve.pixels import as_float
from advsieve.results.text import knowledge

QUICK = {
    "beyond": ["network=test_resnet", "checkpoint={second}", "side=32", "views=3"],
    "cpr": ["steps=2"],
    "disagreement": ["network=test_resnet", "checkpoint={second}"],
    "esrm": ["learners=3"],
    "espam": ["learners=3"],
    "fadetector": ["training.epochs=2"],
    "lhe_resnet": ["backbone=test_resnet", "training.epochs=1"],
    "lhe_paper": ["backbone=test_resnet", "training.epochs=1"],
    "high_pass_resnet": ["backbone=test_resnet", "training.epochs=1"],
    "sieve_blind": ["examples=200", "training.epochs=1"],
    "magnet": ["training.epochs=1"],
    "multilid": ["trees=20"],
    "sid": ["dual_training.epochs=1", "training.epochs=2"],
    "sieve": [
        "examples=200",
        "training.epochs=1",
        "second_network=test_resnet",
        "second_checkpoint={second}",
    ],
    "sieve_robust": [
        "examples=100",
        "training.epochs=1",
        "width=8",
        "network={{_target_:advsieve.models.CNN}}",
        "robust_training.epochs=1",
        "robust_training.optimizer=adam",
    ],
    "trapdoor": ["training.epochs=1"],
}
DETECTORS = [name for name in locations.choices("detector") if name != "sieve_robust_large"]
"""Made quick, that preset would be `sieve_robust` again."""
PURIFIER = ["detector=ebd_purifier", "detector.network._target_=lab.Purifier"]


def quick_choice(name, second):
    return [f"detector={name}", *(f"detector.{each.format(second=second)}" for each in QUICK.get(name, []))]


def purifier(path, gain):
    save_file({"gain": torch.tensor(gain)}, path)
    return [*PURIFIER, f"detector.checkpoint={path}"]


@pytest.fixture(scope="module")
def shared_bench(new_bench, reference):
    return new_bench(like=reference)


@pytest.mark.parametrize("name", DETECTORS)
def test_contract(shared_bench, digits, tmp_path, monkeypatch, second_checkpoint, name):
    fitted_on, fit = set(), next(each for each in all_detectors() if each.__name__ == class_of(name)).fit

    def watched_fit(detector, data):
        for part in (data.fit, data.validation):
            fitted_on.update(
                as_float(image).numpy().tobytes() for image in part.clean[torch.arange(len(part.clean))]
            )
        fit(detector, data)

    monkeypatch.setattr(f"advsieve.detectors.{class_of(name)}.fit", watched_fit)
    choice = quick_choice(name, second_checkpoint)
    choice = purifier(tmp_path / "purifier.safetensors", 0.9) if name == "ebd_purifier" else choice
    small = ["samples.evaluation=21", "samples.calibration=40"]
    result = shared_bench.run(*choice, *small, f"export={tmp_path / 'bundle'}")

    with np.load(digits / "test.npz") as arrays:
        images = torch.from_numpy(arrays["x"][result["evaluation_indices"]]).permute(0, 3, 1, 2)
    loaded = load_detector(tmp_path / "bundle", allow=["lab.WatchedCNN", "lab.Purifier"])
    assert bool(fitted_on) == loaded.detector.needs.fitting
    assert not fitted_on & {as_float(image).numpy().tobytes() for image in images}
    expected = shared_bench.scores()["clean_score"].to_numpy()
    assert expected.std() > 0
    assert loaded.score(images).numpy() == pytest.approx(expected, abs=1e-9)
    with torch.inference_mode():
        alone = torch.cat([loaded.score(image[None] / 255) for image in images[:3]])
    assert alone.numpy() == pytest.approx(expected[:3], abs=1e-3 * expected.std() + 1e-6)

    point = (images[:4] / 255).requires_grad_()
    smooth = loaded.detector.smooth_score(point)
    assert smooth.detach().numpy() == pytest.approx(expected[:4], abs=1e-3 * expected.std() + 1e-6)
    assert smooth.requires_grad == (not name.startswith(("ebd", "es", "multilid")))
    if smooth.requires_grad:
        assert torch.autograd.grad(smooth.sum(), point)[0].flatten(1).norm(dim=1).min() > 0


@pytest.fixture(scope="module")
def padded_digits(digits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("padded")
    for split in ("train", "test"):
        with np.load(digits / f"{split}.npz") as arrays:
            images = np.pad(arrays["x"][:400], [(0, 0), (2, 2), (2, 2), (0, 0)])
            np.savez(folder / f"{split}.npz", x=images, y=arrays["y"][:400])
    return folder


@pytest.mark.parametrize("name", [name for name in DETECTORS if name != "sieve_robust"])
@pytest.mark.parametrize("architecture", ["test_vit", "test_convnext"])
def test_a_vit_and_a_convnext_can_be_the_target(
    shared_bench, padded_digits, tmp_path, second_checkpoint, architecture, name
):
    choice = quick_choice(name, second_checkpoint)
    choice = purifier(tmp_path / "purifier.safetensors", 0.9) if name == "ebd_purifier" else choice
    job = ["dataset=folder", f"dataset.path={padded_digits}", "model=timm", f"model.name={architecture}"]
    job += ["model.pretrained=null", "model.training.learning_rate=0.002", "attack=fgsm", "attack.eps=0.3"]
    result = shared_bench.run(
        *job, *choice, "samples.evaluation=21", "samples.calibration=40", "controls=none"
    )
    assert result["rates"]["detection_rate"]["total"] > 0
    assert shared_bench.scores()["clean_score"].std() > 0


def all_detectors(base=Detector):
    return [each for child in base.__subclasses__() for each in (child, *all_detectors(child))]


def class_of(name):
    return (locations.GROUPS["detector"] / f"{name}.yaml").read_text().partition("\n")[0].rpartition(".")[2]


def test_a_purifier_is_keyed_by_its_weights_and_loads_only_when_allowed(shared_bench, tmp_path):
    path, export = tmp_path / "purifier.safetensors", f"export={tmp_path / 'bundle'}"
    thresholds = {shared_bench.run(*purifier(path, gain), export)["threshold"] for gain in (1.0, 3.0)}
    assert len(thresholds) == 2
    with pytest.raises(InputError, match=r"lab\.Purifier"):
        load_detector(tmp_path / "bundle")


def test_sieve_is_fitted_once_for_all_attacks_and_an_adaptive_one_knows_it(bench):
    quick = ["detector.examples=8000", "samples.evaluation=30", "controls=none"]
    quick.append("detector.fusion=sum")  # It needs no hub, and fewer images than the routes do.
    assert bench.status("-m", "detector=sieve", "attack=pgd,adaptive", *quick) == 0
    plain, adaptive = bench.result(0), bench.result(1)
    assert "detectors" not in adaptive["job"]["computed"]
    assert [each["conditions"]["attack_knew_detector"] for each in (plain, adaptive)] == [False, True]
    assert "its own attacks: fgsm, pgd, " in knowledge(plain["conditions"])[0]
    assert plain["detection_rate"] > 0.9
    assert bench.scores(1)["attacked_score"].median() < bench.scores(0)["attacked_score"].median() / 2


def test_two_ranks_fit_a_sieve_that_detects(bench, second_checkpoint):
    quick = quick_choice("sieve", second_checkpoint)
    bench.complete(*quick, "detector.examples=600", "attack=deepfool", "trainer.devices=2")
    assert bench.result()["auroc"] > 0.9


def test_an_adaptive_attack_meets_a_detector_that_was_fitted_on_pgd(bench):
    quick = [
        "detector=spectral",
        "attack=adaptive",
        "attack.steps=4",
        "attack.check_images=1",
        "samples.evaluation=10",
    ]
    assert bench.status("-m", *quick, "attack.eps=0.1,0.2") == 0
    assert [bench.result(job)["conditions"]["fit_attack"] for job in (0, 1)] == ["pgd", "pgd"]
    assert "detectors" not in bench.result(1)["job"]["computed"]
    assert bench.status(*quick, "fit_attack=adaptive") == 2


def test_a_defence_is_trained_once_and_is_the_model_that_is_attacked(bench, reference):
    assert bench.status("-m", "detector=trapdoor", "detector.training.epochs=1", "attack.eps=0.3,0.2") == 0
    assert [bench.result(job)["job"]["computed"].get("detectors") for job in (0, 1)] == [2, None]
    assert bench.result(0)["clean_accuracy"] != reference.result()["clean_accuracy"]
    assert bench.result(0)["attack_success_rate"] > 0.9


def test_a_detector_that_lacks_data_says_so_and_shows_as_not_run(bench, reference, digits, tmp_path, capsys):
    (tmp_path / "test.npz").symlink_to(digits / "test.npz")
    (weights,) = reference.workdir.glob("cache/targets/*/*weights.safetensors")
    data = [f"dataset.path={tmp_path}", f"model.checkpoint={weights}", "samples.fit=10"]
    assert bench.status("-m", "detector=sid,mahalanobis,multilid,ebd", *data) == 0
    assert pd.read_csv(bench.folder() / "summary.csv")["not_run"].tolist() == [1, 1, 1, 0]
    assert capsys.readouterr().out.count("not run") == 3
    for job, words in enumerate(["the training split", "all 10 classes", "50 images in the fit part"]):
        error = json.loads((bench.folder() / str(job) / "failure.json").read_text())["error"]
        assert words in error
        assert job == 0 or "shares.fit" in error  # A small folder's whole part is in use already.

import shutil
import subprocess
import sys
import urllib.error

import pytest
import torchvision

from advsieve.cli import main
from advsieve.config import locations

MISTAKES = {
    "atack=pgd": "There is no setting atack",
    "attack=pdg": "There is no attack named pdg. Choose from:",
    "fit_model=resnet": "There is no model named resnet",
    "experiment=none": "There is no experiment named none",
    "+attack.radius=3": "attack.radius: there is no such setting",
    "attack=deepfool attack.eps=0.1": "There is no setting attack.eps",
    "attack=pgd,fgsm": "Add -m",
    "attack.eps=8": "8/255",
    "attack.eps=-0.1": "eps",
    "attack.eps=8/0": "attack.eps=8/0",
    "attack.eps=0.001": "grey level",
    "attack=pgd attack.target=10": "0 to 9",
    "bit_depth=8": "bit_depth=8",
    "bit_depth=0": "bit_depth=0",
    "pixels=int8": "'uint8' or 'float'",
    "fpr=2.5": "0.025 for 2.5%",
    "fpr=0.001": "needs at least 999 calibration images",
    "fpr=${nothing}": "nothing",
    "seed=(": "Cannot read `seed=(`",
    "samples.evaluation=302": "the 301 images",
    "samples.fit=3 detector=spy": "The validation part has no images",
    "shares.fit=0.9": "add up to 1.4",
    "detector=lhe_resnet detector.cutoff=56": "highest frequency",
    "detector=lhe_resnet detector.backbone=resnet5O": "Did you mean",
    "detector=spy calibrate_on=train": "calibrate_on=train is for",
    "model=inception_resnet_v2": "does not fit this data set",
    "source_model=inception_resnet_v2": "does not fit this data set",
    "model.mean=[1,2]": "model.mean needs one number",
    "model.training.epochs=0": "model.training.epochs=0",
    "model.checkpoint=/nowhere.pt": "there is no file /nowhere.pt",
    "model.checkpoint={data}/test.npz": "Cannot read the checkpoint",
    "dataset.path=/nowhere": "is not a folder",
    "dataset=cifar10": "32 x 32 x 3",
    "export={data}": "not a bundle",
    "export=/proc/bundle": "is not writable",
    "workdir=null": "workdir needs",
    "model.mean=nan": "finite",
    "model.checkpoint=~nobody-at-all/x": "there is no file",
    "fit_attack.eps=0.1": "fit_attack=NAME",
    "fit_attack=deepfool fit_attack.steps=-4": "fit_attack.steps=-4",
    "detector=lhe_resnet detector.backbone=vgg11": "cannot take 28-pixel images",
    "dataset=imagenet model=resnet50 model.architecture=resnet18": "fix the network",
    "seed=1 -m bit_depth=4,5 fpr=2": "fpr must lie",
    "-m --cfg job": "leave out -m",
    "-m study=a,b": "A sweep has one study",
    "-m seed=interval(0,1)": "not a list of values",
}


def assert_refused(bench, capsys, overrides, words):
    assert bench.status(*overrides) == 2
    message = capsys.readouterr().err
    assert words in message
    assert "Traceback" not in message
    assert len(message) < 600
    assert not list(bench.workdir.glob("cache/targets/*/*")) + list(bench.workdir.rglob("result.json"))


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_before_any_long_work(new_bench, digits, capsys, mistake):
    overrides = mistake.replace("{data}", str(digits)).split()
    assert_refused(new_bench(), capsys, overrides, MISTAKES[mistake])


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_damaged_archive_is_named(new_bench, digits, tmp_path, capsys, split):
    path = shutil.copytree(digits, tmp_path / "data") / f"{split}.npz"
    path.write_bytes(path.read_bytes()[:5000])
    assert_refused(new_bench(), capsys, [f"dataset.path={path.parent}"], f"Cannot read {path}")


def test_a_failed_download_leaves_nothing_behind(new_bench, monkeypatch, capsys):
    def fail(root, **options):
        (root / "half.gz").write_bytes(b"half")
        raise urllib.error.URLError("no route")

    monkeypatch.setattr(torchvision.datasets, "MNIST", fail)
    bench = new_bench()
    assert_refused(bench, capsys, ["dataset.path=null"], "Could not download mnist")
    assert not list((bench.workdir / "data").iterdir())
    assert [run.info.status for run in bench.runs()] == ["FAILED"]


def test_a_target_that_did_not_learn_is_not_used(new_bench, capsys):
    assert new_bench().status("model.training.learning_rate=1e-9", "model.training.epochs=1") == 2
    assert "did not learn" in capsys.readouterr().err


def test_help_lists_every_choice_without_heavy_imports():
    code = "import sys, advsieve.cli as c; c.main(['run', '--help']); assert 'torch' not in sys.modules"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).replace(",", " ").split()
    assert {choice for group in locations.GROUPS for choice in locations.choices(group)} <= set(words)


def test_the_dashboard_says_when_there_are_no_runs(tmp_path, capsys, new_bench):
    assert main(["ui", "--workdir", str(tmp_path)]) == 2
    assert "There are no runs" in capsys.readouterr().err

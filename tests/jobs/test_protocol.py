"""Each rule of docs/protocol.md, checked from the outside against the job's own files."""

import importlib
import math

import numpy as np
import pytest
import torch
from skimage.measure import shannon_entropy
from sklearn.metrics import roc_auc_score

from advsieve import load_detector
from advsieve.data.parts import divide

SHARES = {"fit": 0.5, "calibration": 0.2, "evaluation": 0.3}


@pytest.fixture
def unseen(digits):
    with np.load(digits / "test.npz") as arrays:
        return torch.from_numpy(arrays["x"]).permute(0, 3, 1, 2), arrays["y"]


def ebd(image):
    values = image.numpy() / 255
    return abs(shannon_entropy(values) - shannon_entropy(np.round(values * 63)))


def stored_examples(bench):
    (entry,) = (bench.workdir / "cache" / "examples").iterdir()
    shards = sorted(entry.glob("*.npy"), key=lambda path: path.name[33:])
    return np.concatenate([np.load(path) for path in shards])


def test_a_detector_sees_fit_and_validation_images_alone(bench, unseen):
    lab = importlib.import_module("lab")
    result = bench.run("detector=spy")
    names = [lab.name_of(image) for image in unseen[0]]
    parts = divide(len(names), SHARES, 0)
    assert lab.seen["validation"] == {names[index] for index in result["validation_indices"]}
    assert lab.seen["fit"] | lab.seen["validation"] == {names[index] for index in parts["fit"][:100]}
    assert not lab.seen["fit"] & lab.seen["validation"]
    assert result["evaluation_indices"] == parts["evaluation"]
    assert {"blur_flag_rate", "sharpen_flag_rate", "gamma_flag_rate"} <= set(result["rates"])


def test_only_the_split_seed_moves_the_split_and_fewer_images_are_its_start(bench, reference):
    whole = reference.result()["evaluation_indices"]
    assert bench.run("seed=1", "samples.evaluation=7")["evaluation_indices"] == whole[:7]
    assert bench.run("split_seed=1", "samples.evaluation=7")["evaluation_indices"] != whole[:7]


def test_threshold_and_rates_follow_from_scikit_image_scores(reference, unseen):
    result, table = reference.result(), reference.scores()
    images, labels = unseen
    calibration = sorted(ebd(images[index]) for index in divide(len(images), SHARES, 0)["calibration"])
    threshold = calibration[math.ceil((len(calibration) + 1) * 0.975) - 1]
    clean = np.array([ebd(images[index]) for index in result["evaluation_indices"]])
    examples = stored_examples(reference)
    adversarial = np.array([ebd(torch.from_numpy(row["images"])) for row in examples if row["success"]])

    assert result["threshold"] == pytest.approx(threshold)
    assert table["label"].tolist() == labels[result["evaluation_indices"]].tolist()
    assert table["clean_score"].to_numpy() == pytest.approx(clean)
    assert result["false_positive_rate"] == (clean > threshold).mean()
    assert result["detection_rate"] == (adversarial > threshold).mean()
    assert (
        result["rates"]["evasion_rate"]["value"] == (adversarial <= threshold).sum() / table["attacked"].sum()
    )
    truth = [0] * len(clean) + [1] * len(adversarial)
    assert result["auroc"] == pytest.approx(roc_auc_score(truth, [*clean, *adversarial]), abs=1e-4)


def test_only_correct_images_are_attacked_and_only_successes_count(bench, unseen):
    result, table = bench.run("attack.eps=0.1"), bench.scores()
    wrong, failed = ~table["attacked"], table["attacked"] & ~table["success"]
    assert wrong.any()
    assert failed.any()
    assert (table["l0"][wrong] == 0).all()
    assert (table["success"] == table["attacked"] & (table["predicted"] != table["label"])).all()
    assert result["rates"]["detection_rate"]["total"] == table["success"].sum()
    assert result["rates"]["false_positive_rate"]["total"] == len(table)
    assert result["rates"]["clean_accuracy"]["total"] == len(unseen[0])
    assert result["attack_success_rate"] == table["success"].sum() / table["attacked"].sum()


def test_no_success_is_not_measurable(bench, capsys):
    result = bench.run("attack=harmless")
    assert result["attack_success_rate"] == 0
    assert result["detection_rate"] is result["auroc"] is result["above_chance"] is None
    assert "not measurable" in capsys.readouterr().out
    assert "detection_rate" not in bench.runs()[0].data.metrics


def test_8_bit_attacks_stay_inside_the_budget(bench, unseen):
    result = bench.run("attack.eps=0.03")
    clean = unseen[0][result["evaluation_indices"]].numpy().astype(int)
    images = stored_examples(bench)["images"]
    assert images.dtype == np.uint8
    assert np.abs(images - clean).max() == 7
    assert result["conditions"]["effective_eps"] == pytest.approx(7 / 255)


@pytest.mark.parametrize(("pixels", "kind"), [("uint8", torch.uint8), ("float", torch.float32)])
def test_clean_and_adversarial_images_reach_the_detector_in_one_form(bench, pixels, kind):
    types = importlib.import_module("lab").seen["types"]
    types.clear()
    bench.run("detector=spy", f"pixels={pixels}")
    assert types == {kind}


def test_every_rate_has_a_count_and_an_interval(reference):
    rates = reference.result()["rates"]
    assert {"noise_flag_rate", "jpeg_flag_rate", "resize_flag_rate", "detection_rate_at_fpr_1"} <= set(rates)
    assert "detection_rate_at_fpr_0.1" not in rates  # It needs 999 calibration images.
    for name, rate in rates.items():
        assert rate["low"] <= rate["value"] <= rate["high"] > rate["low"]
        assert name == "auroc" or rate["value"] == rate["count"] / rate["total"]


def test_the_result_says_what_the_detector_knew(bench):
    other = [
        "source_model=cnn",
        "source_model.training.epochs=8",
        "fit_model=cnn",
        "fit_model.training.epochs=8",
    ]
    result = bench.run("detector=spy", "fit_attack=fgsm", "fit_attack.eps=50/255", *other)
    knew = {
        name: result["conditions"][name] for name in ("fit_attack", "fit_eps", "fit_model", "source_model")
    }
    assert knew == {"fit_attack": "fgsm", "fit_eps": 50 / 255, "fit_model": "cnn", "source_model": "cnn"}
    assert result["job"]["computed"]["targets"] == 1


def test_a_transferred_attack_is_judged_by_the_target(bench, reference):
    result = bench.run("source_model=watched", "source_model.training.epochs=4")
    assert result["conditions"]["source_model"] == "another watched"
    assert (bench.scores()["attacked"] == reference.scores()["attacked"]).all()
    assert result["attack_success_rate"] < reference.result()["attack_success_rate"]


def test_a_detector_is_fitted_on_another_universal_perturbation_than_it_is_scored_on(bench):
    result = bench.run("detector=spy", "attack=uap", "attack.steps=10")
    states = {path.name for path in (bench.workdir / "cache" / "attacks").glob("*/*.safetensors")}
    assert result["job"]["computed"]["attacks"] == len(states) == 2


def test_tuning_on_validation_images_leaves_the_evaluation_images_alone(bench):
    result = bench.run("report_on=validation")
    assert bench.scores()["index"].tolist() == result["validation_indices"]
    assert len(stored_examples(bench)) == 20


def test_calibrating_on_the_training_split(bench, digits):
    result = bench.run("calibrate_on=train")
    with np.load(digits / "train.npz") as arrays:
        scores = sorted(ebd(image) for image in torch.from_numpy(arrays["x"]))
    assert result["threshold"] == pytest.approx(scores[math.ceil(513 * 0.975) - 1])


@pytest.mark.parametrize("detector", ["ebd", "lhe_resnet", "spy"])
def test_a_bundle_gives_the_scores_of_its_run(bench, unseen, tmp_path, detector):
    choice = bench.small_detector if detector == "lhe_resnet" else [f"detector={detector}"]
    result = bench.run(*choice, f"export={tmp_path / 'bundle'}")
    (tmp_path / "bundle").rename(tmp_path / "moved")
    loaded = load_detector(tmp_path / "moved", allow=["lab.Spy", "lab.WatchedCNN"])
    images = unseen[0][result["evaluation_indices"]]
    assert loaded.score(images).numpy() == pytest.approx(bench.scores()["clean_score"].to_numpy(), abs=1e-4)
    assert loaded.flag(images).sum() == result["rates"]["false_positive_rate"]["count"]

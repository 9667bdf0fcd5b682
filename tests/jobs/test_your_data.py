"""A user's own folder, model, methods and adversarial images, through whole jobs."""

import json
import re
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file

from advsieve.cli import main
from advsieve.data.images import Preprocessing
from advsieve.engine.stages.learning import Training
from advsieve.errors import InputError

GUIDE = Path(__file__).parents[2] / "docs" / "your-data.md"


@pytest.fixture(scope="module")
def images(digits):
    """Some 300 digits of three classes, and their labels."""
    with np.load(digits / "test.npz") as arrays:
        return arrays["x"][arrays["y"] < 3, ..., 0], arrays["y"][arrays["y"] < 3]


def save_all(folder, pixels, labels):
    for number, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        (folder / "abc"[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / "abc"[label] / f"{number:03}.png")
    return folder


@pytest.fixture(scope="module")
def photos(images, tmp_path_factory):
    return save_all(tmp_path_factory.mktemp("photos"), *images)


def report_settings(desk):
    run = desk.runs()[-1]
    return json.loads(Path(desk.client().download_artifacts(run.info.run_id, "report.json")).read_text())[
        "settings"
    ]


def numbers(result):
    return [int(Path(name).stem) for name in result["evaluation_files"]]


@pytest.fixture
def desk(new_bench, photos):
    """A bench whose commands have the user's defaults."""
    bench = new_bench()
    usual = ["run", "dataset=folder", f"dataset.path={photos}", f"workdir={bench.workdir}", "trainer=cpu"]
    bench.arguments = lambda *overrides: [*usual, *overrides]
    return bench


def test_the_guides_example_runs_and_its_bundle_scores_as_the_job_did(desk, photos, monkeypatch, capsys):
    section = GUIDE.read_text().partition("## Your own detector or attack")[2].partition("\n## ")[0]
    monkeypatch.chdir(desk.notes)
    for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", section, re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].replace("\\\n", "")
    _, run, scan = (shlex.split(line)[1:] for line in script.splitlines())
    monkeypatch.syspath_prepend(desk.notes)
    monkeypatch.delitem(sys.modules, "my_lab", raising=False)
    Path("photos").symlink_to(photos)
    Path("uploads").symlink_to(photos)

    assert main([*run, f"workdir={desk.workdir}"]) == 0
    result, expected = desk.result(), desk.scores()["clean_score"].to_numpy()
    assert result["clean_accuracy"] > 0.9
    assert result["above_chance"]
    assert (result["conditions"]["model"], result["conditions"]["effective_eps"]) == ("Net", 32 / 255)
    assert main(scan[:-2]) == 2
    assert "--allow my_lab.Roughness" in capsys.readouterr().err
    assert main([*scan, "--json"]) == 3
    scanned = {line["path"]: line["score"] for line in map(json.loads, capsys.readouterr().out.splitlines())}
    assert [scanned[f"uploads/{name}"] for name in result["evaluation_files"]] == pytest.approx(expected)

    shutil.rmtree("bundle")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", desk.client().tracking_uri)
    uri = result["job"]["mlflow_model"]
    with pytest.raises(InputError, match=r"my_lab\.Roughness"):
        mlflow.pyfunc.load_model(uri)
    model = mlflow.pyfunc.load_model(uri, model_config={"allow": ["my_lab.Roughness"]})
    pixels = np.stack([np.asarray(Image.open(photos / name))[None] for name in result["evaluation_files"]])
    for form in (pixels, pixels / 255, pixels.astype(int)):
        answer = model.predict(form)
        assert answer["score"].to_numpy() == pytest.approx(expected)
        assert answer["flagged"].sum() == result["rates"]["false_positive_rate"]["count"]
    stored = {path.suffix for path in desk.workdir.glob("mlflow/**/detector/**/*")}
    assert ".safetensors" in stored
    assert stored <= {"", ".json", ".safetensors", ".txt", ".yaml"}


def test_a_timm_name_is_fine_tuned_from_its_weights_on_images_that_are_not_evaluated(
    desk, images, monkeypatch
):
    create, trained_on, train = timm.create_model, set(), Training.train

    def marked_weights(name, pretrained=False, **settings):
        network = create(name, **settings)
        network.bn1.num_batches_tracked += 1000 * pretrained
        return network

    def watched(training, network, task, recipe):
        rows = task.training[0]
        trained_on.update(image.tobytes() for image in rows[torch.arange(len(rows))].numpy())
        train(training, network, task, recipe)

    monkeypatch.setattr(timm, "create_model", marked_weights)
    monkeypatch.setattr(Training, "train", watched)
    quick = ["model.training.epochs=4", "model.training.learning_rate=0.005", "attack=fgsm"]
    result = desk.run("model.name=test_resnet", *quick)
    (weights,) = desk.workdir.glob("cache/targets/*/*weights.safetensors")
    assert load_file(weights)["bn1.num_batches_tracked"] > 1000
    assert len(trained_on) == pytest.approx(result["rates"]["clean_accuracy"]["total"] * 2 / 3, abs=3)
    assert trained_on < {image.tobytes() for image in images[0]}
    assert not trained_on & {image.tobytes() for image in images[0][numbers(result)]}
    assert report_settings(desk)["model.weights"] == "fine-tuned from test_resnet"

    again = desk.run("model.name=test_resnet", f"model.checkpoint={weights}", "attack=fgsm")
    assert (
        again["rates"]["clean_accuracy"]["total"]
        == len(trained_on) + result["rates"]["clean_accuracy"]["total"]
    )


QUICK_LINEAR = ["model._target_=lab.Linear", "model.training.epochs=3", "attack=fgsm"]


def test_each_file_is_decoded_once_and_a_split_too_large_to_keep_gives_the_same_result(desk, monkeypatch):
    read, reads = Preprocessing.read, Counter()
    monkeypatch.setattr(Preprocessing, "read", lambda self, path: reads.update([path]) or read(self, path))
    desk.run(*QUICK_LINEAR)
    kept = desk.scores()
    assert set(reads.values()) == {1}
    shutil.rmtree(desk.workdir / "cache")
    monkeypatch.setattr("advsieve.engine.stages.images.MOST_DECODED_BYTES", 0)
    desk.run(*QUICK_LINEAR)
    assert min(reads.values()) > 2
    assert desk.scores().equals(kept)


def test_ranks_share_a_folder_and_images_made_elsewhere(desk, images, tmp_path):
    save_all(tmp_path, blended(*images), images[1])
    given = [*QUICK_LINEAR[:2], "attack=external", f"attack.path={tmp_path}"]
    desk.run(*given)
    alone = desk.scores()
    shutil.rmtree(desk.workdir / "cache")
    desk.complete(*given, "trainer.devices=2")
    assert alone["success"].any()
    assert desk.scores()[["success", "attacked_score"]].equals(alone[["success", "attacked_score"]])


def test_the_report_keeps_apart_models_that_learnt_from_other_images(desk, images, tmp_path):
    found = []
    save_all(tmp_path / "test", *(column[:200] for column in images))
    for end in (260, 290):
        save_all(tmp_path / "train", *(column[200:end] for column in images))
        desk.run(*QUICK_LINEAR, f"dataset.path={tmp_path}")
        found.append(report_settings(desk))
    assert {key for key in found[0] if found[0][key] != found[1][key]} == {
        "model.training_data",
        "source_model.training_data",
    }


def test_too_few_images_for_a_detector_are_refused_before_any_training(desk, capsys):
    assert desk.status(*QUICK_LINEAR, "detector=sieve", "samples.fit=49") == 2
    assert "sieve needs 50 images in the fit part, and has 49" in capsys.readouterr().err
    assert not (desk.workdir / "cache" / "targets").exists()


def test_mahalanobis_asks_for_no_images_of_an_empty_class(desk):
    given = ["model=cnn", "model.training.epochs=3", "attack=fgsm", "attack.eps=0.3", "detector=mahalanobis"]
    assert desk.run(*given, "dataset.classes=[a,b,c,d]")["auroc"] > 0.9


@pytest.fixture(scope="module")
def linear(images, tmp_path_factory):
    """A nearest-mean classifier: the options that load it, and its predictions worked out in NumPy."""
    pixels, labels = images[0].reshape(-1, 784) / 255, images[1]
    weight = np.stack([pixels[labels == label].mean(0) for label in range(3)])
    bias = -np.square(weight).sum(1) / 2
    path = tmp_path_factory.mktemp("model") / "linear.pt"
    torch.save({"1.weight": torch.tensor(weight).float(), "1.bias": torch.tensor(bias).float()}, path)
    options = ["model._target_=lab.Linear", f"model.checkpoint={path}", "model.mean=0", "model.std=1"]
    return options, lambda rows: (rows.reshape(-1, 784) / 255 @ weight.T + bias).argmax(1)


def test_class_order_reaches_the_labels_and_a_wrong_one_is_pointed_out(desk, images, linear, capsys):
    options, predict = linear
    assert desk.run(*options, "attack=fgsm")["clean_accuracy"] == (predict(images[0]) == images[1]).mean()
    assert "class order" not in capsys.readouterr().out
    turned = desk.run(*options, "attack=fgsm", "dataset.classes=[c,a,b]")
    assert turned["clean_accuracy"] == (predict(images[0]) == (images[1] + 1) % 3).mean()
    assert "with the class order [a,b,c]" in capsys.readouterr().out


def blended(clean, labels):
    """Change one pixel of all images, and blend every third with the next class."""
    made, means = clean.copy(), np.stack([clean[labels == label].mean(0) for label in range(3)])
    made[::3] = 0.4 * clean[::3] + 0.6 * means[(labels[::3] + 1) % 3]
    made[:, 0, 0] = 3
    return made


def test_archives_serve_as_the_clean_sources(desk, images, linear, tmp_path):
    (options, predict), (clean, labels) = linear, images
    made = blended(clean, labels)
    np.savez(tmp_path / "test.npz", x=clean, y=labels)
    np.savez(tmp_path / "made.npz", x=made[::-2], indices=np.arange(len(clean))[::-2])
    (tmp_path / "files").mkdir()
    for position in np.arange(len(clean))[::-2]:
        Image.fromarray(made[position]).save(tmp_path / "files" / f"{position}.png")
    for name in ("made.npz", "files"):
        given = [f"dataset.path={tmp_path}", "attack=external", f"attack.path={tmp_path / name}"]
        rows = np.array(desk.run(*options, *given)["evaluation_indices"])
        attacked = (predict(clean[rows]) == labels[rows]) & ((len(clean) - rows) % 2 == 1)
        fooled = predict(made[rows]) != labels[rows]
        assert (attacked & fooled).any()
        assert desk.scores()["success"].tolist() == (attacked & fooled).tolist()


def test_images_made_elsewhere_are_judged_under_the_protocol(desk, images, linear, tmp_path, capsys):
    (options, predict), (clean, labels) = linear, images
    made = blended(clean, labels)
    save_all(tmp_path / "made", made, labels)
    for path in tmp_path.glob("made/*/*[05].png"):
        path.unlink()
    external = [*options, "attack=external", "detector=spectral"]

    result = desk.run(*external, f"attack.path={tmp_path / 'made'}")
    rows, scores = np.array(numbers(result)), desk.scores()
    attacked = (predict(clean[rows]) == labels[rows]) & (rows % 5 > 0)
    success = attacked & (predict(made[rows]) != labels[rows])
    assert 0 < success.sum() < attacked.sum() < len(rows)
    assert (scores["attacked"].tolist(), scores["success"].tolist()) == (attacked.tolist(), success.tolist())
    assert scores["l0"].tolist() == ((made[rows] != clean[rows]).sum((1, 2)) * attacked).tolist()
    assert result["rates"]["detection_rate"]["total"] == success.sum()

    in_order = made[np.argsort(labels, kind="stable"), None] / 255
    np.save(tmp_path / "made.npy", in_order * 0.999)  # Rounding to 8 bits undoes that.
    for pixels in ("uint8", "float"):
        desk.run(*options, "attack=external", f"attack.path={tmp_path / 'made.npy'}", f"pixels={pixels}")
        is_same = (desk.scores()["l0"] == scores["l0"])[attacked]
        assert is_same.all() if pixels == "uint8" else not is_same.all()

    np.save(tmp_path / "made.npy", in_order[::-1])
    assert desk.status(*external, f"attack.path={tmp_path / 'made.npy'}") == 2
    assert "Check their order" in capsys.readouterr().err


def test_the_report_knows_images_made_elsewhere_by_their_content(desk, images, linear, tmp_path):
    made, found = blended(*images)[np.argsort(images[1], kind="stable")], []
    for folder, pixels, array in (("a", "uint8", made), ("b", "float", made), ("a", "uint8", made ^ 1)):
        (tmp_path / folder).mkdir(exist_ok=True)
        np.save(path := tmp_path / folder / "made.npy", array)
        desk.run(*linear[0], "attack=external", f"attack.path={path}", f"pixels={pixels}")
        found.append({key: text for key, text in report_settings(desk).items() if key.startswith("attack")})
    assert found[0] == found[1] != found[2]

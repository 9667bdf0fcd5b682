"""Models of the hub and whole-model files, through a job and out again as a bundle."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file
from torch import nn

import advsieve
from advsieve.cli import main
from advsieve.detectors import Mahalanobis
from advsieve.errors import InputError
from advsieve.models import CNN
from advsieve.models.target import Target

SMALL = ("attack=fgsm", "samples.evaluation=12", "samples.calibration=40")
PERMISSION = "advsieve.models.from_file"


@pytest.fixture(scope="module")
def network(reference):
    (path,) = reference.workdir.glob("cache/targets/*/*weights.safetensors")
    network = CNN().eval()
    network.load_state_dict(load_file(path))
    return network


@pytest.fixture(scope="module")
def unseen(digits):
    with np.load(digits / "test.npz") as arrays:
        return torch.from_numpy(arrays["x"][:300]).permute(0, 3, 1, 2), torch.from_numpy(arrays["y"][:300])


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("name", ["net.pt2", "net, scripted.pt"])
def test_a_model_file_is_measured_as_its_module_and_its_bundle_needs_permission(
    bench, reference, network, unseen, tmp_path, name
):
    path, bundle = tmp_path / name, tmp_path / "bundle"
    if path.suffix == ".pt2":
        torch.export.save(torch.export.export(network, (torch.zeros(1, 1, 28, 28),)), path)
    else:
        torch.jit.script(network).save(path)
    job = (*SMALL, "detector=feature_squeezing")
    expected = bench.run(*job)
    result = bench.run(*job, "model=file", f"model.path={path}", f"export={bundle}")
    assert result["conditions"]["model"] == name
    assert result["clean_accuracy"] == expected["clean_accuracy"]
    assert result["rates"]["attack_success_rate"] == expected["rates"]["attack_success_rate"]
    path.unlink()
    assert str(tmp_path) not in (bundle / "bundle.json").read_text()
    with pytest.raises(InputError, match=f"can run any code.*--allow {PERMISSION}"):
        advsieve.load_detector(bundle)
    loaded = advsieve.load_detector(bundle, allow=PERMISSION)
    loaded.save(tmp_path / "again")
    again = advsieve.load_detector(tmp_path / "again", allow=PERMISSION)
    assert torch.equal(again.score(unseen[0]), loaded.score(unseen[0]))
    (bundle / "target.model").write_bytes(b"other")
    with pytest.raises(InputError, match="damaged"):
        advsieve.load_detector(bundle, allow=PERMISSION)


class Branching(nn.Sequential):
    def forward(self, images):
        return {"logits": super().forward(images / 255 if images.max() > 2 else images)}


def test_a_fitted_detector_takes_its_model_along_where_it_can(network, unseen, tmp_path, caplog):
    fitted = advsieve.fit(
        Mahalanobis(), Target(network, [0.1307], [0.3081]), *unseen, attack="fgsm", dataset="mnist"
    )
    fitted.save(tmp_path / "bundle")
    loaded = advsieve.load_detector(tmp_path / "bundle", allow=PERMISSION)
    torch.testing.assert_close(loaded.score(unseen[0]), fitted.score(unseen[0]))
    Image.fromarray(unseen[0][0, 0].numpy()).save(tmp_path / "digit.png")
    scan = ["scan", str(tmp_path / "bundle"), str(tmp_path / "digit.png")]
    assert main(scan) == 2
    assert main([*scan, "--allow", PERMISSION]) not in (1, 2)

    branching = Branching(network)
    fitted = advsieve.fit("feature_squeezing", branching, *unseen, attack="fgsm", allow_misfit=True)
    fitted.save(tmp_path / "bundle")
    assert not (tmp_path / "bundle" / "target.model").exists()
    loaded = advsieve.load_detector(tmp_path / "bundle", model=branching)
    assert torch.equal(loaded.score(unseen[0]), fitted.score(unseen[0]))


def test_a_binary_classifier_with_one_logit_is_evaluated(network, unseen):
    class IsOne(nn.Sequential):
        def forward(self, images):
            logits = super().forward((images - 0.1307) / 0.3081)
            return logits[:, 1] - logits[:, 0], logits

    images, labels = (each[unseen[1] < 2] for each in unseen)
    model = IsOne(network)
    (result,) = advsieve.evaluate(model, (images, labels), "fgsm", "ebd", fpr=0.2, dataset="mnist")
    assert result.clean_accuracy == pytest.approx(
        ((model(images / 255)[0] > 0) == labels).float().mean().item()
    )
    assert result.rates["attack_success_rate"].value > 0


def test_a_hub_model_answers_as_its_pipeline_under_its_own_labels(bench, tiny_hub_model, tmp_path):
    folder, photos = tiny_hub_model(["zebra", "ant", "moth", "eel"]), tmp_path / "photos"
    pipeline, draw = (
        transformers.pipeline("image-classification", str(folder), device="cpu"),
        np.random.default_rng(0),
    )
    for number in range(60):
        blobs = Image.fromarray(draw.integers(0, 256, (2, 2, 3), np.uint8)).resize((50 + number, 70))
        label = pipeline(blobs)[0]["label"]
        (photos / label).mkdir(parents=True, exist_ok=True)
        blobs.save(photos / label / f"{number}.png")
    names = sorted(each.name for each in photos.iterdir())
    assert len(names) > 1
    job = ("dataset=folder", f"dataset.path={photos}", "model=huggingface", f"model.name={folder}")
    job += ("attack=fgsm", "fpr=0.1", "samples.fit=20")
    result = bench.run(*job, "detector=feature_squeezing", f"export={tmp_path / 'bundle'}")
    assert result["conditions"]["model"] == "tiny-vit"
    assert result["clean_accuracy"] >= 59 / 60
    assert (
        bench.run(*job, "dataset.classes=[ant,eel,moth,zebra]")["clean_accuracy"] == result["clean_accuracy"]
    )
    (folder / "model.safetensors").unlink()
    assert advsieve.load_detector(tmp_path / "bundle").score(torch.rand(2, 3, 32, 32)).shape == (2,)


def test_a_hub_model_for_other_classes_is_fine_tuned_only_if_asked(bench, tiny_hub_model, capsys):
    job = (*SMALL, "model=huggingface", f"model.name={tiny_hub_model('abc')}")
    assert bench.status(*job) == 2
    assert "has 3 classes, and mnist has 10" in capsys.readouterr().err
    result = bench.run(
        *job, "model.retrain=true", "model.training.learning_rate=0.003", "model.training.epochs=15"
    )
    assert result["clean_accuracy"] > 0.25
    assert result["settings"]["model.weights"].startswith("fine-tuned")

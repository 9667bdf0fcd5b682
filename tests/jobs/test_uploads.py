"""Jobs and exports on uploads, against files that the tests save and read themselves."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter, ImageOps

from advsieve import load_detector
from advsieve.data.decoding import decode
from advsieve.data.kinds import PLAIN, Kind, kind_of

SIZES = [(40, 30), (30, 44), (36, 36), (120, 90), (90, 300)]
OWN_JPEG = ("upload.size=own", "upload.format=jpeg", "upload.quality=40")


@pytest.fixture(scope="module")
def photos(digits, tmp_path_factory):
    """Digits of three classes, in files of several sizes."""
    folder = tmp_path_factory.mktemp("photos")
    with np.load(digits / "test.npz") as arrays:
        chosen = np.isin(arrays["y"], (2, 4, 7))
        for row, (image, label) in enumerate(zip(arrays["x"][chosen], arrays["y"][chosen], strict=True)):
            (folder / str(label)).mkdir(exist_ok=True)
            Image.fromarray(image[..., 0]).resize(SIZES[row % 5]).save(folder / str(label) / f"{row}.png")
    return folder


@pytest.fixture(scope="module")
def desk(new_bench, photos):
    bench = new_bench()
    usual = ["dataset=folder", f"dataset.path={photos}", "dataset.size=28", "dataset.resize=squash"]
    usual += ["model=cnn", "model.training.epochs=10", "detector=spy", "fpr=0.1", "attack=mirror"]
    usual += ["samples.fit=null"]
    arguments = bench.arguments

    def with_photos(*overrides):
        given = {override.partition("=")[0] for override in overrides}
        return arguments(*overrides, *(each for each in usual if each.partition("=")[0] not in given))

    bench.arguments = with_photos
    return bench


def file_of(image, name, **options):
    image.save(file := io.BytesIO(), name, **options)
    return file.getvalue()


def export(desk, *overrides):
    folder = desk.notes / "bundle"
    shutil.rmtree(folder, ignore_errors=True)
    return desk.run(*overrides, f"export={folder}"), load_detector(folder, allow=["lab.Spy"])


def model_inputs(files):
    images = [Image.open(io.BytesIO(file)).convert("L") for file in files]
    resized = [np.array(image.resize((28, 28), Image.Resampling.BILINEAR)) for image in images]
    return torch.from_numpy(np.stack(resized))[:, None]


@pytest.mark.parametrize(("size", "name"), [("own", "jpeg"), ("own", "webp"), ("input", "jpeg")])
def test_a_job_scores_and_judges_what_comes_out_of_the_files(desk, photos, size, name):
    upload = f"upload.size={size}", f"upload.format={name}", "upload.quality=5", "upload.longest_side=100"
    result, bundle = export(desk, *upload)
    images = [Image.open(photos / file) for file in result["evaluation_files"]]
    if size == "own":
        for image in images:
            image.thumbnail((100, 100), Image.Resampling.LANCZOS)
    else:
        images = [image.resize((28, 28), Image.Resampling.BILINEAR) for image in images]
    labels = torch.tensor(["247".index(file[0]) for file in result["evaluation_files"]])

    def saved(change):
        return model_inputs([file_of(change(image), name, quality=5) for image in images])

    def is_right(inputs):
        return bundle.detector.target.logits(inputs).argmax(1) == labels

    clean, mirrored = saved(lambda image: image), saved(ImageOps.flip)
    attacked = is_right(clean) & is_right(model_inputs([file_of(image, "png") for image in images]))
    success, scores = (attacked & ~is_right(mirrored)).numpy(), desk.scores()
    assert 5 < success.sum() < attacked.sum()
    assert scores["success"].tolist() == success.tolist()
    assert result["rates"]["attack_success_rate"]["total"] == attacked.sum()
    np.testing.assert_allclose(scores["clean_score"], bundle.score(clean), atol=1e-4)
    np.testing.assert_allclose(scores["attacked_score"][success], bundle.score(mirrored)[success], atol=1e-4)
    blurred = bundle.score(saved(lambda image: image.filter(ImageFilter.GaussianBlur(0.8))))
    assert result["rates"]["blur_flag_rate"]["count"] == (blurred > result["threshold"]).sum()


def test_formats_share_one_attack_and_never_one_row(desk, monkeypatch, capsys):
    monkeypatch.setenv("LAB_NOTES", str(desk.notes))
    plain = desk.run("detector=ebd")
    lossless = desk.run("detector=ebd", "upload.size=own")
    assert desk.work("attacking")
    lossy = desk.run("detector=ebd", *OWN_JPEG)
    assert not desk.work("attacking")
    assert "saved as JPEG 40 at own size" in " ".join(capsys.readouterr().out.split())
    assert [each["conditions"]["upload"] for each in (plain, lossless)] == [None, "PNG at own size"]
    # A lossless file at its own size is what the clean images were read from.
    assert plain["threshold"] == lossless["threshold"] != lossy["threshold"]
    settings = json.loads((desk.folder() / "report.json").read_text())["settings"]
    assert (settings["upload"], settings["upload.quality"]) == ("JPEG 40 at own size", "40")
    assert desk.runs()[-1].data.params["upload.format"] == "jpeg"


def test_controls_can_be_left_out_or_all_be_asked_for(desk):
    for controls, count in (("none", 0), ("auto", 3), ("all", 10)):
        rates = desk.run("detector=ebd", f"controls={controls}", *OWN_JPEG)["rates"]
        assert sum(name.endswith("_flag_rate") for name in rates) == count


def test_a_detector_is_fitted_on_the_jobs_kind_of_file(desk, photos):
    import lab

    result = desk.run(*OWN_JPEG, "seed=0", "fit_attack=fgsm")
    files = sorted(photos.glob("*/*.png"))
    saved = model_inputs([file_of(Image.open(file), "jpeg", quality=40) for file in files])
    assert len(lab.seen["fit"]) == result["samples"]["fit"]
    assert lab.seen["fit"] <= set(map(lab.name_of, saved))


def test_a_targeted_attack_must_still_reach_its_class_after_saving(desk):
    result, scores = desk.run("attack.target=next", "detector=ebd", *OWN_JPEG), desk.scores()
    reached = scores["predicted"] == (scores["label"] + 1) % 3
    assert result["rates"]["attack_success_rate"]["count"] > 0
    assert reached[scores["success"]].all()
    assert (scores["attacked"] & ~reached & (scores["predicted"] != scores["label"])).any()


def test_an_attack_through_jpeg_is_compressed_once(desk):
    result = desk.run("attack=jpeg_aware", "attack.eps=0.2", "attack.steps=3", "detector=ebd", *OWN_JPEG)
    assert result["conditions"]["effective_eps"] == 0.2
    assert result["attack_sizes"]["mean_linf"] == pytest.approx(0.2)


def test_an_export_measures_each_kind_as_a_job_on_that_kind_does(desk, photos):
    common = "detector=feature_squeezing", "attack=fgsm", "attack.eps=0.3"
    result, bundle = export(desk, *common, "samples.per_kind=20")
    kinds = {each.kind: each for each in bundle.description.kinds}
    encodings = [("lossless", None), ("jpeg", 90), ("jpeg", 75), ("webp", None)]
    assert kinds.keys() == {
        Kind(size, *each) for size in ("input", "resized", "larger") for each in encodings
    }
    assert kinds[PLAIN].threshold == result["threshold"]
    assert kinds[PLAIN].detection.total == result["rates"]["detection_rate"]["total"]

    desk.run(*common, "upload.size=own", "upload.format=jpeg", "upload.quality=75")
    first = desk.scores()[:20]
    files = [
        file_of(Image.open(photos / name), "jpeg", quality=75) for name in result["evaluation_files"][:20]
    ]
    found = np.array([kind_of(decode(file, 1), bundle.description.preprocessing) for file in files])
    assert len(set(found)) == 2
    for kind in set(found):
        rows = first[found == kind]
        assert kinds[kind].clean_scores == pytest.approx(rows["clean_score"].tolist(), abs=1e-4)
        attacks = rows["attacked_score"][rows["success"]].tolist()
        assert attacks
        assert kinds[kind].attack_scores == pytest.approx(attacks, abs=1e-4)


def test_an_export_for_a_model_that_resizes_every_file_crafts_once(desk, monkeypatch):
    monkeypatch.setenv("LAB_NOTES", str(desk.notes))
    desk.work("attacking")
    result, bundle = export(desk, "detector=ebd", "dataset.resize=32", *OWN_JPEG)
    assert 0 < sum(count for _, count in desk.work("attacking")) <= result["samples"]["evaluation"]
    plain, *others = sorted(bundle.description.kinds, key=lambda each: each.kind != PLAIN)
    assert "input" not in {each.kind.size for each in others}
    lossless = [score for each in others if each.kind.encoding == "lossless" for score in each.attack_scores]
    assert lossless
    assert sorted(plain.attack_scores) == sorted(lossless)


def test_an_export_clears_no_kind_on_which_no_attack_worked(desk):
    _, bundle = export(desk, "attack=harmless", "detector=ebd")
    assert {each.shortfall for each in bundle.description.kinds} == {"no attack was measured"}


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["upload.format=jpeg", "pixels=float"], "holds 8-bit pixels"),
        (["upload.quality=75"], "a PNG has no quality"),
        (["upload.format=jpeg", "upload.quality=0"], "upload.quality=0"),
        (["upload.size=own", "upload.longest_side=20"], "less than the 28 pixels"),
        (["upload.size=own", "attack=uap"], "fitted once, at one size"),
        (["upload.size=own", "fit_attack=uap"], "fit_attack=uap cannot be saved"),
        (["upload.format=webp", "attack=adaptive"], "flatters the detector"),
        (["upload.format=jpeg", "attack=external", f"attack.path={Path(__file__).parent}"], "elsewhere"),
    ],
)
def test_refuses_what_cannot_be_measured(desk, capsys, overrides, words):
    assert desk.status(*overrides) != 0
    assert words in " ".join(capsys.readouterr().err.split())


def test_arrays_have_no_own_size(new_bench, capsys):
    assert new_bench().status("upload.size=own") != 0
    assert "needs image files" in capsys.readouterr().err

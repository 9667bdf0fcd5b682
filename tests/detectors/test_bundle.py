import hashlib
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from advsieve import load_detector
from advsieve.bundle import (
    CalibratedDetector,
    Description,
    Measurement,
    check_destination,
    check_sweep_destination,
    migration,
    read_description,
)
from advsieve.data.images import Preprocessing
from advsieve.data.kinds import PLAIN, Kind
from advsieve.detectors import EBD, Detector, Needs
from advsieve.errors import InputError
from advsieve.models.design import TargetDesign
from advsieve.models.tuned import TunedModel
from advsieve.pixels import as_float
from advsieve.spec import ObjectSpec

IMAGES = torch.randint(256, (50, 1, 8, 12), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
PREPROCESSING = Preprocessing(1, 8, 8, width=12)


class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.Linear(96, 3))


class Margin(Detector):
    needs = Needs(target=True, clean_images=True)
    gain = 1.0

    def __init__(self):
        super().__init__()
        self.register_buffer("usual", torch.tensor(0.0))

    def measure(self, images):
        first, second = self.target.logits(as_float(images)).topk(2).values.T
        return self.gain * (second - first) - self.usual


class Ink(Detector):
    """Anything but a dark image gets the highest score."""

    power = 1.0

    def measure(self, images):
        return (as_float(images).mean((1, 2, 3)) * 6).clamp(max=1) ** self.power


MARGIN, NET = f"{__name__}:Margin", f"{__name__}:Net"
DESIGN = TargetDesign(ObjectSpec(NET, {}), [0.5], [0.25])


def calibrated(detector, spec, design=None):
    plain = Measurement.from_scores(PLAIN, detector.score(IMAGES), fpr=0.1)
    return CalibratedDetector(detector, Description(spec, design, PREPROCESSING, 0.1, [plain]))


def export(folder):
    calibrated(EBD(bit_depth=6), ObjectSpec("advsieve.detectors.EBD", {"bit_depth": 6})).save(folder)
    return folder


@pytest.fixture
def model():
    torch.manual_seed(0)
    return DESIGN.build()


def fitted(model, design):
    detector = Margin()
    detector.attach(TunedModel(model))
    detector.usual.fill_(3)
    return calibrated(detector, ObjectSpec(MARGIN, {}), design)


def test_scoring_imports_neither_lightning_nor_mlflow(tmp_path):
    code = (
        "import sys, torch, advsieve, advsieve.reporting.pyfunc;"
        f"advsieve.load_detector({str(export(tmp_path))!r}).flag(torch.rand(1, 1, 8, 12));"
        "assert not {'mlflow', 'pytorch_lightning', 'hydra'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_detector_in_memory_is_saved_and_a_loaded_one_again(tmp_path, model):
    original = fitted(model, DESIGN)
    original.save(tmp_path / "first")
    with pytest.raises(InputError, match=r"allow=\[.*Margin', .*Net'\]"):
        load_detector(tmp_path / "first")
    load_detector(tmp_path / "first", allow=[MARGIN], model=model).save(tmp_path / "second")
    loaded = load_detector(tmp_path / "second", allow=[MARGIN, NET])
    assert torch.equal(loaded.score(IMAGES), original.score(IMAGES))
    assert loaded.description == original.description
    assert loaded.flag(IMAGES).sum() == 4  # The threshold is the 46th of 50.
    assert not loaded.description.plain.can_clear


def test_only_the_same_model_stands_in_for_an_absent_target(tmp_path, model):
    original = fitted(model, None)
    original.save(tmp_path)
    with pytest.raises(InputError, match="can run any code"):
        load_detector(tmp_path, allow=MARGIN)
    loaded = load_detector(tmp_path, allow=MARGIN, model=model)
    assert torch.equal(loaded.score(IMAGES), original.score(IMAGES))
    for other in (model.network, DESIGN.build(), nn.Sequential(nn.Flatten(), nn.Linear(96, 4))):
        with pytest.raises(InputError, match="logits differ"):
            load_detector(tmp_path, allow=MARGIN, model=other)
    with pytest.raises(InputError, match="fails on images"):
        load_detector(tmp_path, allow=MARGIN, model=nn.Linear(5, 3))


def test_an_edited_class_is_noticed_and_rounding_is_not(tmp_path, model, monkeypatch):
    fitted(model, DESIGN).save(tmp_path)
    monkeypatch.setattr(Margin, "gain", 1.0005)
    load_detector(tmp_path, allow=[MARGIN, NET])
    for edit in ((Margin, "gain", 1.05), (Net, "forward", lambda self, x: self[1](x.flatten(1).relu()))):
        monkeypatch.undo()
        monkeypatch.setattr(*edit)
        with pytest.raises(InputError, match="no longer scores as it did"):
            load_detector(tmp_path, allow=[MARGIN, NET])


def test_a_detector_that_saturates_is_probed_where_it_does_not(tmp_path, monkeypatch):
    calibrated(Ink(), ObjectSpec(f"{__name__}:Ink", {})).save(tmp_path)
    monkeypatch.setattr(Ink, "power", 0.5)
    with pytest.raises(InputError, match="no longer scores as it did"):
        load_detector(tmp_path, allow=f"{__name__}:Ink")


def test_state_that_a_bundle_would_lose_stops_the_export_and_keeps_the_old_bundle(tmp_path, model):
    before, detector = read_description(export(tmp_path)), fitted(model, DESIGN)
    detector.detector.gain = 2.0
    with pytest.raises(InputError, match="state_dict"):
        detector.save(tmp_path)
    assert load_detector(tmp_path).description == before


@pytest.mark.parametrize(
    ("caught", "attacks", "clean", "pixels", "clears"),
    [
        (50, 100, 200, "uint8", True),
        (49, 100, 200, "uint8", False),
        (100, 100, 200, "float", False),
        (1, 1, 200, "uint8", False),
        (100, 100, 0, "uint8", False),
        (0, 0, 200, "uint8", False),
    ],
)
def test_a_kind_clears_only_if_half_were_caught_above_chance(caught, attacks, clean, pixels, clears):
    scores = np.where(np.arange(attacks) < caught, 10.0, 0)
    measurement = Measurement.from_scores(
        PLAIN, np.linspace(0, 1, 399), np.linspace(0, 1, clean), scores, fpr=0.025, pixels=pixels
    )
    assert (measurement.detection.count, measurement.can_clear) == (caught, clears)


def test_a_bundle_needs_the_plain_kind(tmp_path):
    description = read_description(export(tmp_path))
    with pytest.raises(InputError, match="lossless, input size"):
        replace(description, kinds=[replace(description.plain, kind=Kind("larger"))])


def rate(count, low, high):
    return {"value": count / 100, "low": low, "high": high, "count": count, "total": 100}


def format_1(folder, **changes):
    rates = {"detection_rate": rate(93, 0.86, 0.97), "false_positive_rate": rate(3, 0.01, 0.08)}
    content = {
        "detector": {"target": "advsieve.detectors.EBD", "settings": {}},
        "target": None,
        "preprocessing": {
            "channels": 1,
            "size": 8,
            "resize": 12,
            "interpolation": "bicubic",
            "squash": False,
        },
        "threshold": 0.5,
        "fpr": 0.025,
        "measured": {"conditions": {"pixels": "uint8"}, "rates": rates, "above_chance": True},
        "clean_scores": [0.1],
        "attack_scores": [0.9],
        "recalibration": None,
    } | changes
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    manifest = {"format": 1, "advsieve": "0.1.0", "sha256": digest, "description": content}
    (folder / "bundle.json").write_text(json.dumps(manifest))
    return folder


def test_format_1_has_the_plain_kind_and_its_own_settings_and_resizing(tmp_path, monkeypatch):
    monkeypatch.setitem(migration.FORMAT_1_SETTINGS, "advsieve.detectors.EBD", {"bit_depth": 3})
    loaded = load_detector(format_1(tmp_path))
    (plain,) = loaded.description.kinds
    assert (plain.kind, loaded.threshold, plain.detection.count, plain.can_clear) == (PLAIN, 0.5, 93, True)
    assert (plain.clean_scores, plain.attack_scores, loaded.description.doubts) == ([0.1], [0.9], [])
    assert torch.equal(loaded.score(IMAGES[..., :8]), EBD(bit_depth=3).score(IMAGES[..., :8]))
    assert loaded.description.preprocessing.leaves_alone((8, 8))
    loaded.save(tmp_path)
    assert load_detector(tmp_path).description == loaded.description


def test_format_1_keeps_its_recalibration_and_doubts_the_users_class(tmp_path):
    counts = {"own_clean": rate(2, 0, 0.07), "clean": rate(0, 0, 0.04), "attacks": rate(30, 0.2, 0.4)}
    detector = {"target": "lab.Other", "settings": {}}
    description = read_description(format_1(tmp_path, recalibration=counts, detector=detector))
    assert (description.plain.detection.count, description.plain.recalibration.count) == (30, 2)
    assert not description.plain.can_clear
    assert "lab.Other" in description.doubts[0]


@pytest.mark.parametrize(("key", "value", "words"), [("format", 3, "Upgrade"), ("sha256", "0", "damaged")])
def test_a_newer_or_damaged_bundle_is_refused(tmp_path, key, value, words):
    manifest = export(tmp_path) / "bundle.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {key: value}))
    with pytest.raises(InputError, match=words):
        load_detector(tmp_path)


@pytest.mark.parametrize("name", ["bundle.json", "detector.safetensors", "probe.safetensors"])
@pytest.mark.parametrize("kept", [0, 20, None])
def test_a_cut_or_missing_file_is_refused(tmp_path, model, name, kept):
    fitted(model, DESIGN).save(tmp_path)
    if kept is None:
        (tmp_path / name).unlink()
    else:
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:kept])
    with pytest.raises(InputError, match=r"damaged|not a bundle"):
        load_detector(tmp_path)


def test_images_of_another_size_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"\(1, 8, 12\)"):
        load_detector(export(tmp_path)).score(torch.zeros(1, 1, 12, 8))


def test_an_export_replaces_a_bundle_and_nothing_else(tmp_path):
    folder = tmp_path.stat().st_ino
    assert export(export(tmp_path)).stat().st_ino == folder
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a bundle"):
        export(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_no_export_leaves_an_older_bundle_in_its_place(tmp_path):
    (tmp_path / "link").symlink_to(export(tmp_path / "old"))
    for inside in ("old/0", "old/deep/0", "link/0"):
        with pytest.raises(InputError, match="inside the bundle"):
            check_destination(tmp_path / inside)
    for number in range(3):
        export(tmp_path / "sweep" / str(number))
    check_sweep_destination(tmp_path / "sweep", 3)
    with pytest.raises(InputError, match="bundles 2 would stay"):
        check_sweep_destination(tmp_path / "sweep", 2)
    with pytest.raises(InputError, match="bundles of a sweep"):
        check_destination(tmp_path / "sweep")
    with pytest.raises(InputError, match="one of the bundles inside it"):
        load_detector(tmp_path / "sweep")

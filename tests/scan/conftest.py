import json
import signal

import numpy as np
import pytest
from PIL import Image

from advsieve.bundle import CalibratedDetector, Description, Measurement, read_description
from advsieve.cli import main
from advsieve.data.images import Preprocessing
from advsieve.data.kinds import PLAIN
from advsieve.detectors import Detector
from advsieve.spec import ObjectSpec

BRIGHTNESS = f"{__name__}:Brightness"


class Brightness(Detector):
    """The mean grey level, which a test can work out alone. It has no score for pure white."""

    def measure(self, images):
        means = images.double().mean((1, 2, 3))
        return means.where(means < 255, np.nan)


def measurement(kind=PLAIN, threshold=200, caught=93, pixels="uint8"):
    """Of 100 clean images it flags 3, and of 100 attacks `caught`."""
    calibration, clean = np.arange(-389, 10) + threshold, np.arange(-96, 4) + threshold
    attacks = np.arange(caught - 99, caught + 1) + threshold
    return Measurement.from_scores(kind, calibration, clean, attacks, fpr=0.025, pixels=pixels)


@pytest.fixture
def measured():
    return measurement


@pytest.fixture
def export(tmp_path):
    def write(*kinds, detector=BRIGHTNESS, resize=16, doubts=()):
        conditions = {"detector": "brightness", "attack": "glare", "effective_eps": None, "dataset": "walls"}
        conditions |= {
            "model": "net",
            "source_model": "net",
            "pixels": "uint8",
            "attack_knew_detector": False,
        }
        spec, preprocessing = ObjectSpec(detector, {}), Preprocessing(3, 16, resize)
        kinds = list(kinds or [measurement()])
        description = Description(
            spec, None, preprocessing, 0.025, kinds, {"conditions": conditions}, list(doubts)
        )
        CalibratedDetector(spec.build(), description).save(tmp_path / "bundle")

    return write


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, export):
    """Runs a command on the bundle from the test's folder, and returns its status and both outputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    export()

    def run(*arguments, name="scan", bundle="bundle"):
        allow = read_description(tmp_path / "bundle").detector.target
        return main([name, bundle, *map(str, arguments), "--allow", allow]), *capsys.readouterr()

    return run


@pytest.fixture
def lines(command):
    def run(*paths, **options):
        found = map(json.loads, command(*paths, "--json", **options)[1].splitlines())
        return {line.pop("path"): line for line in found}

    return run


@pytest.fixture
def flat(tmp_path):
    def save(name, level, size=(16, 16)):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (level,) * 3).save(tmp_path / name, None if "." in name else "PNG")
        return name

    return save

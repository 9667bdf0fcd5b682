import json
import signal

import numpy as np
import pytest
from PIL import Image

from advsieve.bundle import Description, write_bundle
from advsieve.cli import main
from advsieve.data.images import Preprocessing
from advsieve.detectors import Detector
from advsieve.spec import ObjectSpec

BRIGHTNESS = f"{__name__}:Brightness"


class Brightness(Detector):
    """The mean grey level, which a test can work out alone. It has no score for pure white."""

    def measure(self, images):
        means = images.double().mean((1, 2, 3))
        return means.where(means < 255, np.nan)


def rate(count, total, low, high):
    return {"value": count / total, "low": low, "high": high, "count": count, "total": total}


@pytest.fixture
def export(tmp_path):
    def write(*, above_chance=True, pixels="uint8", channels=3, detector=BRIGHTNESS):
        conditions = {"detector": "brightness", "attack": "glare", "effective_eps": None, "dataset": "walls"}
        conditions |= {"model": "net", "source_model": "net", "pixels": pixels, "attack_knew_detector": False}
        rates = {"detection_rate": rate(93, 100, 0.86, 0.97), "false_positive_rate": rate(3, 100, 0.01, 0.08)}
        description = Description(
            ObjectSpec(detector, {}),
            None,
            Preprocessing(channels, 16, 16),
            200.0,
            0.025,
            {"conditions": conditions, "rates": rates, "above_chance": above_chance},
            clean_scores=list(range(104, 204)),
            attack_scores=list(range(194, 294)),
        )
        write_bundle(tmp_path / "bundle", description, None, None)

    return write


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, export):
    """Runs a command on the bundle from the test's folder, and returns its status and both outputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    export()

    def run(*arguments, name="scan", bundle="bundle"):
        return main([name, bundle, *map(str, arguments), "--allow", BRIGHTNESS]), *capsys.readouterr()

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

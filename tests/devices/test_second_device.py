import os
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent


@pytest.mark.parametrize("device", ["simulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_attack_detector_and_training_agrees_with_the_cpu(device):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--import-mode=prepend", "--noconftest"]
    done = subprocess.run(
        [*command, FOLDER / "on_device.py"],
        env=os.environ | {"TEST_DEVICE": device},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr

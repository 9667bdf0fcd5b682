import os
import subprocess
import sys

import pytest

from advsieve.cli import main


@pytest.mark.parametrize(
    ("given", "spins"),
    [({}, "5000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "active"}, "None")],
)
def test_a_command_shortens_the_spinning_unless_the_user_has_chosen(given, spins):
    program = "import os, advsieve.cli as c; c.main(); print(os.environ.get('GOMP_SPINCOUNT'))"
    usual = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    output = subprocess.check_output([sys.executable, "-c", program, "run", "--help"], env=usual | given)
    assert output.split()[-1].decode() == spins


def test_a_call_from_python_leaves_the_environment_alone(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    before = dict(os.environ)
    assert main(["run", "--help"]) == 0
    assert dict(os.environ) == before

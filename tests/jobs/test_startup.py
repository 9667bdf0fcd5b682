import os
import subprocess
import sys

import pytest

from advsieve.cli import main

LATE_COMPILER = """
import sys, torch
from advsieve.models import timm_network

disable = torch.compiler.disable
timm_network(architecture="test_resnet")(torch.zeros(2, 3, 32, 32))
assert not [name for name in sys.modules if name.startswith("torch._dynamo")]
assert torch.compiler.disable is disable

late = sys.modules["torchvision.ops.roi_align"].is_compile_supported("cpu")
from torch._dynamo.utils import is_compile_supported
assert late == is_compile_supported("cpu")
assert is_compile_supported.__module__ == "torch._dynamo.utils"
"""


def test_timm_comes_without_the_compiler_which_still_comes_when_it_is_needed():
    subprocess.run([sys.executable, "-c", LATE_COMPILER], check=True)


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

"""Torch's global settings and generators are the caller's."""

import json
import subprocess
import sys
import threading

import pytest
import torch
from torch import nn

from advsieve.arithmetic import exact, fast
from advsieve.attacks import TorchAttack
from advsieve.randomness import CPU, seeded

# A setting that has been written to cannot be made as new again, so these callers get a process of their own.
CALLERS = """
import json, torch
from advsieve.arithmetic import exact, fast

backends, device, found = torch.backends, torch.device("meta"), []
torch.autocast = lambda *arguments, **options: torch.no_grad()
operators = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv

def precisions():
    return [each.fp32_precision for each in operators]

def state():
    usual, children = backends.fp32_precision, []
    for parent in ("ieee", "tf32", usual):
        backends.fp32_precision = parent
        children.append(precisions())
    cudnn = backends.cudnn
    return [children, cudnn.benchmark, cudnn.deterministic, torch.get_deterministic_debug_mode()]

for setting in [
    "pass",
    "backends.fp32_precision = 'tf32'",
    "backends.fp32_precision = 'none'; backends.cudnn.fp32_precision = 'tf32'",
    "backends.cudnn.conv.fp32_precision = 'ieee'; backends.cudnn.benchmark = True",
    "torch.set_float32_matmul_precision('medium'); torch.set_deterministic_debug_mode('error')",
]:
    exec(setting)
    before = state()
    with exact(device):
        with fast(device):
            gradients = precisions()
        inside = [precisions(), backends.cudnn.benchmark, torch.are_deterministic_algorithms_enabled()]
    found.append([before, state(), inside, gradients])
assert torch.get_float32_matmul_precision() == "medium"
print(json.dumps(found))
"""


def test_each_way_of_allowing_tf32_is_overridden_and_put_back():
    output = subprocess.run([sys.executable, "-c", CALLERS], stdout=subprocess.PIPE, check=True).stdout
    for before, after, inside, gradients in json.loads(output):
        assert after == before
        assert inside == [["ieee"] * 4, False, True]
        assert gradients == ["tf32"] * 4


def test_a_thread_that_ends_leaves_another_exact():
    entered, may_leave = threading.Event(), threading.Event()

    def score():
        with exact(CPU):
            entered.set()
            may_leave.wait()

    other = threading.Thread(target=score)
    other.start()
    entered.wait()
    with exact(CPU):
        may_leave.set()
        other.join()
        with fast(CPU):
            assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"


@pytest.mark.parametrize("name", ["APGD", "FAB"])
def test_work_on_the_cpu_seeds_no_gpu(monkeypatch, name):
    seedings = []
    monkeypatch.setattr(
        "torch.cuda.random._lazy_call", lambda *arguments, **options: seedings.append(options)
    )
    with seeded(0):
        model, images = nn.Sequential(nn.Flatten(), nn.Linear(12, 4)), torch.rand(2, 3, 2, 2)
        TorchAttack(name=name, steps=2)(model, images, model(images).argmax(1))
    assert not seedings
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
    assert seedings

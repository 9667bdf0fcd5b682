"""Cache keys follow the code that a stage can reach, and nothing else."""

import logging
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import advsieve
from advsieve.cache.code import digest_of
from advsieve.detectors import Detector
from advsieve.rank import Rank

MODULE = """
import numpy, torch, functools
SCALE, TABLE, LAYER = 2, {"a": numpy.ones(3)}, torch.nn.Hardtanh(0, 1)
import importlib, pydantic, types
from torchvision import transforms
class Registry(dict):
    def build(self): return 21
class Config(pydantic.BaseModel):
    width: int = 22
@functools.singledispatch
def dispatched(value): ...
@dispatched.register(int)
def _(value): return 23
def scale(images): return images * 24
def shift(images): return importlib.import_module("by_name").SHIFT
KIT = types.SimpleNamespace(parts=(Registry(), Config, dispatched, shift), mean=torch.ones(1))
STEPS = transforms.Compose([transforms.Lambda(scale)])
def unused(): return 1
@functools.cache
def helper(power=2): return TABLE["a"] * power
class Base:
    @property
    def offset(self):
        return 0.5, KIT, STEPS, None
class Net(Base):
    '''Says what it is.'''
    @torch.no_grad()
    def forward(self, images):
        '''Says what it does.'''
        from far_away import inner
        return [LAYER(each) * SCALE + helper() + self.offset + self.unused for each in images]
"""


@pytest.fixture
def digest(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def of(old="", new=""):
        (tmp_path / "far_away.py").write_text("import further\ndef inner(): return 7".replace(old, new))
        (tmp_path / "further.py").write_text("LIMIT = 11".replace(old, new))
        (tmp_path / "by_name.py").write_text("SHIFT = 25".replace(old, new))
        exec(MODULE.replace(old, new), scope := {"__name__": "notebook"})
        return digest_of(scope["Net"])

    return of


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 2,", "= 3,"),
        ("ones(3)", "zeros(3)"),
        ("(0, 1)", "(0, 6)"),
        ("power=2", "power=3"),
        ("* power", "/ power"),
        ("0.5", "0.25"),
        ("* SCALE", "- SCALE"),
        ("return 7", "return 8"),
        ("11", "12"),
        *((str(number), "0") for number in range(21, 26)),
    ],
)
def test_an_edit_that_the_class_can_reach_changes_its_digest(digest, old, new):
    assert digest(old, new) != digest()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return 1", "return 0"),
        ("Says", "Tells"),
        ("offset(self):", "offset(self):\n        'Documented at last.'"),
        ("\nclass ", "\n\n# A note.\nclass "),
        ("11", "11  # A note."),
    ],
)
def test_any_other_edit_does_not(digest, old, new):
    assert digest(old, new) == digest()


def test_the_torch_version_counts(digest, monkeypatch):
    before = digest()
    monkeypatch.setattr(torch, "__version__", "1.0")
    assert digest() != before


def test_an_edit_in_advsieve_changes_the_stages_that_run_it(tmp_path):
    copy = Path(shutil.copytree(Path(advsieve.__file__).parent, tmp_path / "advsieve"))
    for name, old, new in (
        ("features/shannon.py", "log2", "log10"),
        ("training/module.py", "math.cos(", "math.sin("),
        ("attacks/goal.py", "\nclass Goal", "\n# A note.\nclass Goal"),
    ):
        text = (copy / name).read_text()
        assert old in text
        (copy / name).write_text(text.replace(old, new))
    code = (
        "from advsieve import attacks, detectors; from advsieve.engine.stages import targets;"
        "from advsieve.cache.code import digest_of;"
        "kinds = detectors.EBD, targets.TrainedTarget, attacks.PGD, detectors.MultiLID, targets.Predictions;"
        "digests = ' '.join(map(digest_of, kinds))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    edited = subprocess.check_output(
        [sys.executable, "-c", f"{code}; print(digests)"], env=environment, text=True
    )
    exec(code, here := {})
    assert list(map(str.__eq__, edited.split(), here["digests"].split())) == [False, False, True, True, True]


def test_running_out_of_memory_is_not_taken_for_a_missing_gradient():
    class Greedy(Detector):
        def measure(self, images):
            return images.sum((1, 2, 3)) + (torch.empty(2**60).sum() if images.requires_grad else 0)

    with pytest.raises(RuntimeError, match=r"memory|overflow"):
        Greedy().smooth_score(torch.rand(1, 1, 4, 4).requires_grad_())


def test_long_work_shows_in_a_log(monkeypatch, caplog):
    monkeypatch.setattr("advsieve.rank.SECONDS_BETWEEN_LINES", 0.01)
    with caplog.at_level(logging.INFO, "advsieve"), Rank().progress("Training net", 4, "step") as progress:
        time.sleep(0.02)
        progress.update()
    (line,) = caplog.messages
    assert line.startswith("Training net")
    assert "1/4" in line


def test_keys_do_not_depend_on_what_the_process_has_run(bench):
    code = (
        "import dataclasses, sys, advsieve.runner; from advsieve import attacks, detectors;"
        "from advsieve.cache.code import digest_of;"
        "homes = [attacks, detectors] + [each for name, each in sys.modules.items() if '.stages.' in name];"
        "kinds = {each for home in homes for each in vars(home).values() if isinstance(each, type)};"
        "digests = [f'{each} {digest_of(each)}' for each in kinds if each.__module__.startswith('advsieve')]"
    )
    bench.run("detector=spectral", "samples.evaluation=9")
    fresh = subprocess.check_output([sys.executable, "-c", f"{code}; print(*digests, sep='\\n')"], text=True)
    exec(code, here := {})
    assert len(fresh.splitlines()) > 20
    assert set(fresh.splitlines()) <= set(here["digests"])

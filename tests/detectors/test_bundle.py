import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file

from advsieve import load_detector
from advsieve.bundle import Description, read_description, write_bundle
from advsieve.data.images import Preprocessing
from advsieve.errors import InputError
from advsieve.spec import ObjectSpec


def export(folder, target="advsieve.detectors.EBD"):
    description = Description(
        ObjectSpec(target, {"bit_depth": 6}), None, Preprocessing(1, 8, 8), 0.5, 0.025, {}
    )
    write_bundle(folder, description, None, None)
    return folder


def test_scoring_imports_neither_lightning_nor_mlflow(tmp_path):
    code = (
        "import sys, torch, advsieve;"
        f"advsieve.load_detector({str(export(tmp_path))!r}).flag(torch.rand(1, 1, 8, 8));"
        "assert not {'mlflow', 'pytorch_lightning', 'hydra'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_foreign_class_is_not_imported_unless_allowed(tmp_path):
    with pytest.raises(InputError, match=r"allow=\['lab.Other'\]"):
        load_detector(export(tmp_path, "lab.Other"))


@pytest.mark.parametrize(("key", "value", "words"), [("format", 2, "Upgrade"), ("sha256", "0", "damaged")])
def test_a_newer_or_damaged_bundle_is_refused(tmp_path, key, value, words):
    manifest = export(tmp_path) / "bundle.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {key: value}))
    with pytest.raises(InputError, match=words):
        load_detector(tmp_path)


@pytest.mark.parametrize("name", ["bundle.json", "detector.safetensors"])
@pytest.mark.parametrize("kept", [0, 20, None])
def test_a_cut_or_missing_file_is_refused(tmp_path, name, kept):
    save_file({"gain": torch.ones(8)}, tmp_path / "weights")
    write_bundle(tmp_path / "copy", read_description(export(tmp_path / "first")), tmp_path / "weights", None)
    path = tmp_path / "copy" / name
    path.unlink() if kept is None else path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"damaged|not a bundle"):
        load_detector(tmp_path / "copy")


def test_images_of_another_size_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"\(1, 8, 8\)"):
        load_detector(export(tmp_path)).score(torch.zeros(1, 1, 9, 9))


def test_an_export_replaces_a_bundle_and_nothing_else(tmp_path):
    folder = tmp_path.stat().st_ino
    assert export(export(tmp_path)).stat().st_ino == folder
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a bundle"):
        export(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"

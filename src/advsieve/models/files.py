"""A whole model in one file, from `torch.export` or TorchScript. Loading either can run code."""

import hashlib
import re
import zipfile
from pathlib import Path
from typing import Literal

import torch
from torch import nn

from advsieve.errors import InputError, first_line, require
from advsieve.models.exported import ExportedModel

FROM_FILE = "advsieve.models.from_file"
ONNX_START = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]")
"""A protocol buffer that opens with the field `ir_version`, and goes on with another of a model's."""
EXPORT_ADVICE = "torch.export.save(torch.export.export(model.eval(), (images,)), 'net.pt2')"

Format = Literal["torch.export", "TorchScript", "ONNX"]


def format_of(path: Path) -> Format | None:
    """Tell a whole model by its content, without loading it. Weights alone give None."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        with path.open("rb") as file:
            return "ONNX" if ONNX_START.match(file.read(3)) else None
    if names & {"archive_format", "serialized_exported_program.json"}:
        return "torch.export"
    return "TorchScript" if "constants.pkl" in names else None


def refuse_onnx(path: Path) -> None:
    require(
        format_of(path) != "ONNX",
        f"{path} is an ONNX model, whose runtimes give no gradient to attack with. Save the PyTorch model "
        f"behind it as {EXPORT_ADVICE} for model=file, or give a function that converts it to a "
        "torch.nn.Module as model._target_.",
    )


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def from_file(path: Path | str, sha256: str | None = None) -> nn.Module:
    """Load a model that `torch.export.save` or `torch.jit.save` wrote. Load only files that you trust.

    Args:
        path: the file. An exported model takes any batch size, whatever it was exported with.
        sha256: the checksum that the file must have.
    """
    path = Path(path).expanduser()
    require(path.is_file(), f"There is no model file {path}.")
    require(
        not sha256 or sha256 == sha256_of(path), f"{path} changed while it was in use. Run the command again."
    )
    refuse_onnx(path)
    kind = format_of(path)
    require(
        kind,
        f"{path} is neither from torch.export nor TorchScript, or it is damaged. Give weights alone as "
        f"model.checkpoint, with the model that they are for, or save the model as {EXPORT_ADVICE}.",
    )
    try:
        with path.open("rb") as file:  # Given a path, torch would go by its suffix.
            if kind == "torch.export":
                return ExportedModel(torch.export.load(file))
            scripted: nn.Module = torch.jit.load(file, map_location="cpu")
            return scripted.eval()
    except InputError:
        raise
    except Exception as error:  # Both readers report damage with many unrelated types.
        raise InputError(
            f"Cannot load the {kind} model {path}: {first_line(error)} Save it again from the CPU, with "
            f"torch {torch.__version__}, and with a tensor, a tuple or a dictionary as its output."
        ) from error

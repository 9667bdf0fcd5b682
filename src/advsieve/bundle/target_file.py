"""A target that a bundle holds as a whole model, because it has no class to build it from."""

import shutil
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from advsieve.bundle.description import Description
from advsieve.bundle.destination import TARGET_FILE
from advsieve.errors import require
from advsieve.models.design import TargetDesign
from advsieve.models.exported import export
from advsieve.models.files import FROM_FILE, sha256_of
from advsieve.models.target import as_target
from advsieve.models.variants import frozen_copy
from advsieve.spec import ObjectSpec


def with_file_in(description: Description, folder: Path) -> Description:
    """Return `description` with its target's file, if it has one, in `folder`, whatever path it names."""
    if not description.target or description.target.network.target != FROM_FILE:
        return description
    settings = description.target.network.settings | {"path": str(folder / TARGET_FILE)}
    return replace(description, target=replace(description.target, network=ObjectSpec(FROM_FILE, settings)))


def copy_file(design: TargetDesign, folder: Path) -> None:
    """Copy the file that `design` loads, if there is one, into the bundle `folder`."""
    if design.network.target == FROM_FILE:
        source = design.network.settings["path"]
        shutil.copyfile(source, folder / TARGET_FILE)
        require(
            sha256_of(folder / TARGET_FILE) == design.network.settings["sha256"],
            f"{source} has changed since the detector was calibrated. Run the job again.",
        )


def export_file(model: nn.Module, shape: tuple[int, int, int], folder: Path) -> TargetDesign:
    """Write `model`, which takes images in [0, 1], into the bundle `folder`, and return how to load it."""
    target = as_target(model)
    path = folder / TARGET_FILE
    with path.open("wb") as file:
        torch.export.save(export(frozen_copy(target.network).cpu(), shape), file)
    spec = ObjectSpec(FROM_FILE, {"path": str(path), "sha256": sha256_of(path)})
    return TargetDesign(spec, target.mean.flatten().tolist(), target.std.flatten().tolist())

"""A fitted, calibrated detector as a folder that can be taken away: JSON and safetensors, no pickle."""

import hashlib
import json
import shlex
import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from advsieve import attacks, detectors, models
from advsieve.data.images import Preprocessing
from advsieve.detectors import Detector
from advsieve.errors import InputError, require
from advsieve.evaluation.rates import Rate
from advsieve.models.design import TargetDesign
from advsieve.models.tuned import TunedModel
from advsieve.pixels import check_layout
from advsieve.spec import ObjectSpec

FORMAT = 1
MANIFEST, DETECTOR_WEIGHTS, TARGET_WEIGHTS = "bundle.json", "detector.safetensors", "target.safetensors"
STAGING = ".export-"
OWN_CLASSES = {
    f"{package.__name__}.{name}" for package in (attacks, detectors, models) for name in package.__all__
}


@dataclass(frozen=True)
class Recalibration:
    """What a later threshold flags: of the files that set it, and of the exporting job's images."""

    own_clean: Rate
    clean: Rate
    attacks: Rate
    above_chance: bool


@dataclass(frozen=True)
class Description:
    """All of a bundle but its weights.

    `measured` is the result of the job that exported it, less its rates after a `recalibration`. That job's
    scores of clean images and successful attacks are kept, to be counted against another threshold.
    """

    detector: ObjectSpec
    target: TargetDesign | None
    preprocessing: Preprocessing
    threshold: float
    fpr: float
    measured: dict[str, Any]
    clean_scores: list[float] = field(default_factory=list, repr=False)
    attack_scores: list[float] = field(default_factory=list, repr=False)
    recalibration: Recalibration | None = None


DESCRIPTION = TypeAdapter(Description)


@dataclass(frozen=True)
class CalibratedDetector:
    detector: Detector
    description: Description

    @property
    def threshold(self) -> float:
        return self.description.threshold

    def score(self, images: Tensor) -> Tensor:
        """Return one number an image. Higher is more suspicious."""
        check_layout(images)
        preprocessing = self.description.preprocessing
        shape = (preprocessing.channels, preprocessing.size, preprocessing.size)
        require(
            images.shape[1:] == shape,
            f"This detector was calibrated on images of the shape {shape}, not {tuple(images.shape[1:])}. "
            "Read files with detector.description.preprocessing.read(path).",
        )
        return self.detector.score(images)

    def flag(self, images: Tensor) -> Tensor:
        """Return which images score above the threshold."""
        return self.score(images) > self.threshold


def assemble(
    spec: ObjectSpec,
    weights: Path | None,
    target: TargetDesign | None,
    target_weights: Path | None,
    device: torch.device | str,
) -> Detector:
    """Build a detector, and give it its fitted state and its target if it has them."""
    with torch.random.fork_rng([]):  # Initialising a network draws numbers.
        detector: Detector = spec.build()
        if target and target_weights:
            detector.attach(TunedModel(target.load(target_weights).to(device)))
    if weights:
        detector.restore(safetensors.torch.load_file(weights))
    return detector.to(device).eval()


def checksum(description: Any, folder: Path) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for path in filter(None, stored_weights(folder)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def check_destination(folder: Path) -> None:
    """Refuse a place where writing a bundle would destroy anything but an earlier bundle."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    require(nearest.is_dir(), f"Cannot export to {folder}, as {nearest} is a file. Choose another folder.")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"Cannot export to {folder}, as {nearest} is not writable. Choose another folder."
        ) from error
    names = {path.name for path in folder.glob("*") if not path.name.startswith((STAGING, ".DS_Store"))}
    is_bundle = (
        MANIFEST in names
        and names <= {MANIFEST, DETECTOR_WEIGHTS, TARGET_WEIGHTS}
        and b'"advsieve"' in (folder / MANIFEST).read_bytes()
    )
    require(
        is_bundle or not names,
        f"Cannot export to {folder}: it holds files that are not a bundle. Choose a new or empty folder.",
    )


def write_bundle(
    folder: Path, description: Description, weights: Path | None, target_weights: Path | None
) -> None:
    """Write the whole bundle aside first, so that a failure leaves an earlier one intact."""
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # The folder itself stays: it may be a mount point, or the current one.
    with tempfile.TemporaryDirectory(prefix=STAGING, dir=folder) as temporary:
        staged = Path(temporary)
        for source, name in ((weights, DETECTOR_WEIGHTS), (target_weights, TARGET_WEIGHTS)):
            if source:
                shutil.copyfile(source, staged / name)
        content = DESCRIPTION.dump_python(description, mode="json")
        header = {"format": FORMAT, "advsieve": version("advsieve"), "sha256": checksum(content, staged)}
        (staged / MANIFEST).write_text(json.dumps(header | {"description": content}, indent=1))
        for name in (MANIFEST, DETECTOR_WEIGHTS, TARGET_WEIGHTS):
            if (staged / name).exists():
                (staged / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)


def stored_weights(folder: Path) -> tuple[Path | None, Path | None]:
    """Return the files of the detector and of the target, where the bundle has them."""
    detector, target = folder / DETECTOR_WEIGHTS, folder / TARGET_WEIGHTS
    return detector if detector.exists() else None, target if target.exists() else None


def copy_bundle(source: Path, destination: Path) -> None:
    write_bundle(destination, read_description(source), *stored_weights(source))


def read_description(folder: Path) -> Description:
    require(
        (folder / MANIFEST).is_file(),
        f"{folder} is not a bundle: it has no {MANIFEST}. Give a folder that `run export=DIR` wrote.",
    )
    damaged = f"The bundle {folder} is damaged or incomplete. Copy or export it again."
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        require(
            manifest["format"] <= FORMAT,
            f"The bundle {folder} has format {manifest['format']}, and this advsieve reads up to {FORMAT}. "
            "Upgrade advsieve.",
        )
        require(manifest["sha256"] == checksum(manifest["description"], folder), damaged)
        return DESCRIPTION.validate_python(manifest["description"])
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, ValidationError) as error:
        raise InputError(damaged) from error


def load_detector(
    folder: str | Path, *, allow: Collection[str] = (), device: torch.device | str = "cpu"
) -> CalibratedDetector:
    """Open a bundle. A class from outside advsieve is imported only if its full name is in `allow`."""
    folder = Path(folder).expanduser()
    description = read_description(folder)
    permitted = OWN_CLASSES | ({allow} if isinstance(allow, str) else set(allow))
    networks = description.target.network.classes() if description.target else []
    foreign = sorted(set(description.detector.classes() + networks) - permitted)
    options = shlex.join(word for name in foreign for word in ("--allow", name))
    require(
        not foreign,
        f"The bundle {folder} builds {foreign}, from outside advsieve. If you trust that code, pass "
        f"{options}, or in Python allow={foreign}.",
    )
    weights, target_weights = stored_weights(folder)
    detector = assemble(description.detector, weights, description.target, target_weights, device)
    return CalibratedDetector(detector, description)

"""A detector with its thresholds, and its way into and out of a bundle."""

import logging
import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from advsieve import attacks, detectors, models
from advsieve.bundle.description import Description
from advsieve.bundle.destination import DETECTOR_WEIGHTS, PROBE, TARGET_FILE, TARGET_WEIGHTS
from advsieve.bundle.probe import Probe
from advsieve.bundle.storage import read_description, staging, write_manifest, write_tensors
from advsieve.bundle.target_file import copy_file, export_file, with_file_in
from advsieve.data.memory import as_image
from advsieve.detectors import Detector
from advsieve.errors import InputError, first_line, require
from advsieve.models.design import TargetDesign
from advsieve.models.files import FROM_FILE
from advsieve.models.target import as_target
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import frozen_copy
from advsieve.pixels import check_layout
from advsieve.spec import ObjectSpec

logger = logging.getLogger(__name__)

OWN_CLASSES = {
    f"{package.__name__}.{name}" for package in (attacks, detectors, models) for name in package.__all__
} - {FROM_FILE}
"""What any bundle may build, as it runs no code but advsieve's and its libraries'."""


@dataclass(frozen=True)
class CalibratedDetector:
    """A fitted detector that flags images.

    Args:
        detector: the fitted detector, with its target attached if it reads one.
        description: its thresholds and preprocessing, and how to build it again.
        probe: that of the bundle that it was loaded from.
        stored_target: that bundle's weights for the target, if another module stands in for it.
    """

    detector: Detector
    description: Description
    probe: Probe | None = field(default=None, repr=False)
    stored_target: Mapping[str, Tensor] | None = field(default=None, repr=False)

    @property
    def threshold(self) -> float:
        """The score above which `flag` is true."""
        return self.description.threshold

    def score(self, images: Tensor) -> Tensor:
        """Return one number for each of `images`, N x C x H x W. Higher is more suspicious."""
        if isinstance(images, np.ndarray):
            images = torch.stack(list(map(as_image, images)))
        check_layout(images)
        shape = self.description.preprocessing.shape
        require(
            images.shape[1:] == shape,
            f"This detector was calibrated on images of the shape {shape}, not {tuple(images.shape[1:])}. "
            "Read files with detector.description.preprocessing.read(path).",
        )
        return self.detector.score(images)

    def flag(self, images: Tensor) -> Tensor:
        """Return which of `images` score above the threshold."""
        return self.score(images) > self.threshold

    def save(self, folder: str | Path) -> None:
        """Write a bundle to `folder`, which must be new, empty or an earlier bundle.

        A model that the detector reads and that was handed in as an object goes in through `torch.export`.
        """
        detector, description = self.detector, self.description
        target = detector.target if detector.needs.target else None
        with staging(Path(folder).expanduser()) as staged:
            probe = self.probe or Probe.record(detector, description.preprocessing.shape)
            write_tensors(staged / PROBE, vars(probe))
            if state := detector.state_dict():
                write_tensors(staged / DETECTOR_WEIGHTS, state)
            spec, weights_file = description.detector, stored(staged, DETECTOR_WEIGHTS)
            opening = f"Cannot export {spec.target}: built again from its settings and its state_dict, it"
            try:
                rebuilt = build(spec, weights_file, lambda: target, detector.device)
                is_same = probe.has_same_scores(rebuilt, description.plain)
            except (TypeError, AttributeError) as error:
                raise InputError(
                    f"{opening} fails: {first_line(error)} Only plain values can be stored as its arguments, "
                    f"and they are {spec.settings}."
                ) from error
            require(
                is_same, f"{opening} gives other scores. Keep all that it learns in parameters or buffers."
            )
            if target and description.target:
                weights = self.stored_target or target.module.get_submodule("network").state_dict()
                write_tensors(staged / TARGET_WEIGHTS, weights)
                copy_file(description.target, staged)
            elif target:
                description = replace(description, target=self.export_target(staged, probe))
            write_manifest(staged, with_file_in(description, Path()))

    def export_target(self, staged: Path, probe: Probe) -> TargetDesign | None:
        """Store the target as a whole model, if the detector then scores as it does now."""
        description = self.description
        try:
            with torch.random.fork_rng([]):
                design = export_file(self.detector.target.module, description.preprocessing.shape, staged)
            write_tensors(staged / TARGET_WEIGHTS, design.build().network.state_dict())
            weights = stored(staged, DETECTOR_WEIGHTS)
            rebuilt = assemble(description.detector, weights, design, staged / TARGET_WEIGHTS, "cpu")
            require(probe.has_same_scores(rebuilt, description.plain), "Exported, it gives other scores")
        except Exception as error:  # Exporting runs the user's code on stand-ins, which can fail in any way.
            logger.warning(
                "The bundle does not hold the model, so load it with model=. torch.export: %s",
                first_line(error),
            )
            for name in (TARGET_FILE, TARGET_WEIGHTS):
                (staged / name).unlink(missing_ok=True)
            return None
        return design


def stored(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).exists() else None


def build(
    spec: ObjectSpec,
    weights: Path | None,
    load_target: Callable[[], TunedModel | None],
    device: torch.device | str,
) -> Detector:
    with torch.random.fork_rng([]):  # Initialising a network draws numbers.
        detector: Detector = spec.build()
        target = load_target()  # The order of these draws decides the first weights of what `attach` builds.
        require(
            target or not detector.needs.target,
            "This detector reads the model, which its bundle does not hold. In Python, pass the model: "
            "load_detector(folder, model=model). For `advsieve scan` or MLflow, export the detector with "
            "`advsieve run model._target_=... model.checkpoint=... export=DIR`, which stores the model.",
        )
        if target and detector.needs.target:
            detector.attach(target)
    if weights:
        detector.restore(load_file(weights))
    return detector.to(device).eval()


def assemble(
    spec: ObjectSpec,
    weights: Path | None,
    target: TargetDesign | None,
    target_weights: Path | None,
    device: torch.device | str,
) -> Detector:
    """Build the detector `spec` on `device`, with its fitted `weights` and its `target` if it has them."""

    def load_target() -> TunedModel | None:
        return TunedModel(target.load(target_weights).to(device)) if target and target_weights else None

    return build(spec, weights, load_target, device)


def check_allowed(folder: Path, classes: Collection[str], allow: Collection[str]) -> None:
    foreign = sorted(set(classes) - OWN_CLASSES - ({allow} if isinstance(allow, str) else set(allow)))
    options = shlex.join(word for name in foreign for word in ("--allow", name))
    risk = f"builds {foreign}, from outside advsieve"
    if foreign == [FROM_FILE]:
        risk = "holds its model as a whole file, and loading that can run any code"
    require(
        not foreign,
        f"The bundle {folder} {risk}. If you trust that code, pass {options}, or in Python allow={foreign}.",
    )


def load_detector(
    folder: str | Path,
    *,
    allow: Collection[str] = (),
    device: torch.device | str = "cpu",
    model: nn.Module | None = None,
) -> CalibratedDetector:
    """Open a bundle, and confirm that it scores as it did when it was exported.

    Args:
        folder: the bundle.
        allow: the full names of the classes from outside advsieve that it may import. A model that it
            holds as a whole file needs `advsieve.models.from_file` among them.
        device: where to score.
        model: the target, from images in [0, 1] to logits, in place of one that the bundle cannot build.
            It must answer as the exported one did. It is copied, and ignored by a detector that reads none.
    """
    folder = Path(folder).expanduser()
    description = with_file_in(read_description(folder), folder.absolute())
    spec, weights = description.detector, stored(folder, DETECTOR_WEIGHTS)
    target_weights = stored(folder, TARGET_WEIGHTS)
    probe = Probe(**load_file(folder / PROBE)) if stored(folder, PROBE) else None
    check_allowed(folder, description.classes() if model is None else spec.classes(), allow)
    changed = (
        f"The bundle {folder} no longer scores as it did when it was exported, so its thresholds and rates "
        f"do not hold. Has {' or '.join(description.classes())} changed, or a library under it? "
        "Restore that version, or export the bundle again."
    )
    try:
        if model is None:
            detector = assemble(spec, weights, description.target, target_weights, device)
        else:
            require(isinstance(model, nn.Module), f"model must be a torch.nn.Module, not {type(model)}.")
            detector = build(
                spec, weights, lambda: TunedModel(frozen_copy(as_target(model)).to(device)), device
            )
    except RuntimeError as error:  # The stored weights do not fit.
        raise InputError(f"{changed} {first_line(error)}") from error
    if model is not None and detector.needs.target:
        check_stand_in(folder, detector, probe)
    require(not probe or probe.has_same_scores(detector, description.plain), changed)
    stored_target = load_file(target_weights) if target_weights and model is not None else None
    return CalibratedDetector(detector, description, probe, stored_target)


def check_stand_in(folder: Path, detector: Detector, probe: Probe | None) -> None:
    if probe is None:
        raise InputError(
            f"The bundle {folder} is too old to check a model. Leave out model=, or export again."
        )
    detector.target.probe(probe.images)  # It names a model that cannot take such images.
    require(
        probe.has_same_logits(detector),
        f"The model is not the one that the bundle {folder} was calibrated with: its logits differ. Pass "
        "the same weights, in a module that takes images in [0, 1] and does its own normalisation.",
    )

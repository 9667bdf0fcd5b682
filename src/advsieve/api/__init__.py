"""`evaluate` and `fit`: the engine of `advsieve run`, for a model and images that are in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from advsieve.api.plans import Planner
from advsieve.api.session import open_session
from advsieve.attacks import Attack
from advsieve.bundle import CalibratedDetector
from advsieve.config.presets import preset
from advsieve.detectors import Detector
from advsieve.errors import require
from advsieve.results import Results


def as_list(choices: Any) -> list[Any]:
    return list(choices) if isinstance(choices, list | tuple) else [choices]


def evaluate(
    model: nn.Module,
    data: Any,
    attacks: str | Attack | Sequence[str | Attack] = "pgd",
    detectors: str | Detector | Sequence[str | Detector] = "ebd",
    *,
    workdir: str | Path | None = None,
    study: str | None = None,
    **settings: Any,
) -> Results:
    """Measure each detector against each attack, under the protocol of `advsieve run`.

    Args:
        model: From images in [0, 1] to logits. It is copied, and the work is done on its device.
        data: Images that the model was not trained on: `(images, labels)`, or a torch `Dataset` of such
            pairs, which is read a batch at a time. Images are uint8, float in [0, 1], or PIL's.
        attacks: Names as on the command line, or `Attack` objects.
        detectors: Names as on the command line, or `Detector` objects. They are copied before fitting.
        workdir: A folder for the cache. Without it, nothing is left on disk.
        study: The MLflow experiment to log to, in `workdir`, which is then `advsieve-work` by default.
        **settings: A job's settings, such as `fpr=0.025`, `seed`, `pixels`, `samples={"evaluation": 500}`
            or `fit_attack`. `source_model` and `fit_model` are modules. `training_data` is the model's
            training split, for SID, trapdoor and `sieve_robust`. `dataset` names the data, and a shipped name
            such as `"cifar10"` brings that data set's budget and defaults.

    Returns:
        A result for each attack and detector, the detectors varying fastest.
    """
    with open_session(model, workdir, study) as session:
        planner = Planner.of(session, data, settings)
        plans = [
            planner.plan(attack, detector) for attack in as_list(attacks) for detector in as_list(detectors)
        ]
        require(plans, "Give at least one attack and one detector.")
        return Results([session.run(plan).result for plan in plans])


def fit(
    detector: str | Detector,
    model: nn.Module,
    images: Any,
    labels: Any = None,
    *,
    attack: str | Attack = "pgd",
    workdir: str | Path | None = None,
    study: str | None = None,
    **settings: Any,
) -> CalibratedDetector:
    """Fit a detector, calibrate it, and measure it, each on a third or so of the images.

    Args:
        detector: A name as on the command line, or a `Detector` object, which is copied.
        model: From images in [0, 1] to logits. It is copied, and the work is done on its device.
        images: Clean images that the model was not trained on: a tensor, an array or a torch `Dataset`.
        labels: Their classes. By default they are the `Dataset`'s, or else the model's own answers.
        attack: What it is measured against, and fitted on if it learns from attacks.
        workdir, study, **settings: As for `evaluate`.

    Returns:
        The detector, ready to `score`, `flag` and `save`.
    """
    settings["shares"] = preset("dataset", "folder")["shares"] | settings.get("shares", {})
    with open_session(model, workdir, study) as session:
        planner = Planner.of(
            session, images if labels is None else (images, labels), settings, needs_labels=False
        )
        return session.run(planner.plan(attack, detector)).calibrated_detector()

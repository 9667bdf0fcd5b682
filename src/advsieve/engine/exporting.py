"""A job's calibrated detector as a bundle."""

from typing import Any

import torch

from advsieve.bundle import CalibratedDetector, Description, Measurement
from advsieve.data.kinds import PLAIN
from advsieve.engine.job import JobOutputs
from advsieve.engine.plan import Plan
from advsieve.tracking.store import Run


def export(plan: Plan, outputs: JobOutputs, result: dict[str, Any], run: Run) -> str:
    """Write the bundle, log it to `run` as a model, and return that model's URI."""
    from advsieve.tracking.model import log_bundle  # Only a job that exports pays for mlflow.pyfunc.

    assert plan.settings.export
    settings, detector, part = plan.settings, outputs.detector, outputs.part
    plain = Measurement.from_scores(
        PLAIN, outputs.calibration, part.clean, part.adversarial, fpr=settings.fpr, pixels=settings.pixels
    )
    description = Description(
        detector.spec,
        detector.target.design if detector.target else None,
        plan.model.preprocessing,
        settings.fpr,
        [plain],
        {name: result[name] for name in ("conditions", "rates", "above_chance", "samples")},
        list(result.get("doubts", [])),
    )
    CalibratedDetector(detector.load(torch.device("cpu")), description).save(plan.settings.export)
    return log_bundle(run, plan.settings.export)

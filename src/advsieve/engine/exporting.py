"""A job's calibrated detector as a bundle."""

from typing import Any

from advsieve.bundle import Description, write_bundle
from advsieve.engine.job import JobOutputs
from advsieve.engine.plan import Plan
from advsieve.tracking.store import Run


def export(plan: Plan, outputs: JobOutputs, result: dict[str, Any], run: Run) -> str:
    """Write the bundle, log it to `run` as a model, and return that model's URI."""
    from advsieve.reporting.pyfunc import log_bundle  # Only a job that exports pays for mlflow.pyfunc.

    assert plan.settings.export
    detector, target = outputs.detector, outputs.detector.target
    measured = {name: result[name] for name in ("conditions", "rates", "above_chance", "samples")}
    description = Description(
        detector.spec,
        target.design if target else None,
        plan.model.preprocessing,
        result["threshold"],
        plan.settings.fpr,
        measured,
        outputs.part.clean.tolist(),
        outputs.part.adversarial.tolist(),
    )
    write_bundle(plan.settings.export, description, detector.weights, target.weights if target else None)
    return log_bundle(run, plan.settings.export)

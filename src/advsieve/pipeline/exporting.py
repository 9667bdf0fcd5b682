"""A job's calibrated detector as a bundle."""

from typing import Any

from advsieve.bundle import Description, write_bundle
from advsieve.pipeline.job import Findings
from advsieve.pipeline.plan import Plan


def export(plan: Plan, findings: Findings, result: dict[str, Any]) -> None:
    assert plan.settings.export
    detector, target = findings.detector, findings.detector.target
    measured = {name: result[name] for name in ("conditions", "rates", "above_chance", "samples")}
    description = Description(
        detector.blueprint,
        target.design if target else None,
        plan.model.preprocessing,
        result["threshold"],
        plan.settings.fpr,
        measured,
    )
    write_bundle(plan.settings.export, description, detector.weights, target.weights if target else None)

"""A job's calibrated detector as a bundle."""

from advsieve.bundle import CalibratedDetector, Description
from advsieve.engine.job import Job, JobOutputs
from advsieve.engine.kinds import measure_kinds
from advsieve.results import Result
from advsieve.spec import ObjectSpec


def calibrated_detector(job: Job, outputs: JobOutputs, result: Result) -> CalibratedDetector:
    """Return the job's detector with its thresholds. A model that Python handed in cannot be built again."""
    plan = job.plan
    settings, detector = plan.settings, outputs.detector
    doubts = list(result.doubts)
    if settings.report_on == "validation" and plan.detector.needs.fitting:
        doubts.append("Its rates are from validation images, which the detector saw while it was fitted.")
    description = Description(
        ObjectSpec(detector.spec.target, detector.spec.settings),
        detector.target.design if detector.target and not plan.model.is_given else None,
        plan.model.preprocessing,
        settings.fpr,
        measure_kinds(job, outputs),
        {name: result.to_dict()[name] for name in ("conditions", "rates", "above_chance", "samples")},
        doubts,
    )
    return CalibratedDetector(detector.load(job.device), description)

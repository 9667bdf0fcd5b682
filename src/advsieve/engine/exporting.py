"""A job's calibrated detector as a bundle."""

from advsieve.bundle import CalibratedDetector, Description, Measurement
from advsieve.data.kinds import PLAIN
from advsieve.engine.job import Job, JobOutputs
from advsieve.results import Result
from advsieve.spec import ObjectSpec


def calibrated_detector(job: Job, outputs: JobOutputs, result: Result) -> CalibratedDetector:
    """Return the job's detector with its thresholds. A model that Python handed in cannot be built again."""
    plan = job.plan
    settings, detector, part = plan.settings, outputs.detector, outputs.part
    plain = Measurement.from_scores(
        PLAIN, outputs.calibration, part.clean, part.adversarial, fpr=settings.fpr, pixels=settings.pixels
    )
    description = Description(
        ObjectSpec(detector.spec.target, detector.spec.settings),
        detector.target.design if detector.target and not plan.model.is_given else None,
        plan.model.preprocessing,
        settings.fpr,
        [plain],
        {name: result.to_dict()[name] for name in ("conditions", "rates", "above_chance", "samples")},
        result.doubts,
    )
    return CalibratedDetector(detector.load(job.device), description)

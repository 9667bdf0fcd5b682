"""A job's detector measured on each kind of file that `scan` tells apart, with a threshold for each."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from advsieve.bundle import Measurement
from advsieve.cache.shards import ShardTable
from advsieve.data.kinds import Kind, SizeClass, size_class
from advsieve.engine.job import Job, JobOutputs
from advsieve.engine.settings import Upload
from advsieve.evaluation.calibration import Scores, images_needed

logger = logging.getLogger(__name__)

FORMATS = (("png", None), ("jpeg", 90), ("jpeg", 75), ("webp", 75))
"""A JPEG is judged by the best of these qualities that is not above its own."""
FEWEST_ATTACKS, MOST_ATTACKS = 32, 500
CALIBRATION_MULTIPLE = 10


def image_limits(job: Job) -> dict[str, int]:
    """Return how many images measure a further kind: few attacks where images are large, as each is slow."""
    settings, (_, height, width) = job.plan.settings, job.plan.model.preprocessing.shape
    usual = min(max(FEWEST_ATTACKS, FEWEST_ATTACKS * 224**2 // (height * width)), MOST_ATTACKS)
    return {
        "calibration": CALIBRATION_MULTIPLE * images_needed(settings.fpr),
        settings.report_on: settings.samples.per_kind or usual,
    }


def resizes_every_file(job: Job) -> bool:
    preprocessing = job.plan.model.preprocessing
    return not preprocessing.leaves_alone(preprocessing.input_size)


def further_uploads(job: Job) -> Iterator[Upload]:
    """Yield the plain kind, and the others that both this model's files and these images can have."""
    sizes = [] if resizes_every_file(job) else ["input"]
    if job.splits.have_own_size:
        sizes.append("own")
    yield Upload()
    for size in sizes:
        for name, quality in FORMATS:
            changes = {"size": size, "format": name, "quality": quality}
            yield job.plan.settings.upload.model_copy(update=changes)


def size_classes(job: Job, part: str) -> NDArray[np.str_]:
    """Return the class of each image of `part`, at the size at which `job` saves it."""
    images, uploader = job.splits.parts[part], job.uploader
    if uploader.upload.size == "input":
        return np.full(len(images.positions), "input")
    shapes = uploader.originals(images).read("shape")["shape"].tolist()
    return np.array([size_class((width, height), uploader.preprocessing) for _, height, width in shapes])


def calibrated_kinds(job: Job) -> list[Kind]:
    """Return the kinds that `job` saves enough calibration images as. Its photos may differ in size."""
    upload = job.uploader.upload
    counts: Counter[SizeClass] = Counter(size_classes(job, "calibration").tolist())
    encoding = "lossless" if upload.format == "png" else upload.format
    kinds = [Kind(size, encoding, upload.quality if encoding == "jpeg" else None) for size in counts]
    needed = images_needed(job.plan.settings.fpr)
    for kind in kinds:
        if counts[kind.size] < needed:
            logger.info("Not measured: %s has %d of %d calibration images.", kind, counts[kind.size], needed)
    return [kind for kind in kinds if counts[kind.size] >= needed]


def attacked_files(job: Job, outputs: JobOutputs) -> ShardTable | None:
    """Return the attack's images as `job` saves them. Each size is crafted once, for all formats."""
    plan, upload, part = job.plan, job.uploader.upload, job.plan.settings.report_on
    if plan.attack.objection_to(upload) or (job.floating and not upload.is_plain):
        return None
    crafted, uploader = outputs.crafted, job.uploader
    if upload.size == "input" and plan.settings.upload.size == "own" and resizes_every_file(job):
        # Such a model's inputs are all resized photos, so the attacks on those will do.
        uploader = replace(
            uploader, upload=Upload(size="own", longest_side=plan.settings.upload.longest_side)
        )
    elif upload.size != plan.settings.upload.size:
        crafted = job.attack(plan.attack, job.final_target(plan.source_model), outputs.target, part)
    return uploader.attacked(job.splits.parts[part], crafted, outputs.target)


def measure(job: Job, outputs: JobOutputs, kind: Kind) -> Measurement:
    """Set the threshold for `kind`, and count the attacks that still work as such files."""
    settings, uploader = job.plan.settings, job.uploader

    def scores(table: ShardTable) -> Scores:
        return job.scores(outputs.detector, table, f"{uploader.upload}")["score"]

    calibration, clean = (
        scores(uploader.clean(job.splits.parts[part]))[size_classes(job, part) == kind.size]
        for part in ("calibration", settings.report_on)
    )
    attacks = np.empty(0)
    if attacked := attacked_files(job, outputs):
        counted = attacked.read("success")["success"]
        if uploader.upload.size == "own":
            counted &= size_classes(job, settings.report_on) == kind.size
        attacks = scores(attacked)[counted]
    return Measurement.from_scores(
        kind, calibration, clean, attacks, fpr=settings.fpr, pixels=settings.pixels
    )


def measure_kinds(job: Job, outputs: JobOutputs) -> list[Measurement]:
    """Measure the job's own kind of file on all its images, and the further kinds on the first few."""
    limits, measured = image_limits(job), {}
    for variant in (job, *(job.variant(upload, limits) for upload in further_uploads(job))):
        for kind in calibrated_kinds(variant):
            if kind not in measured:
                measured[kind] = measure(variant, outputs, kind)
    return list(measured.values())

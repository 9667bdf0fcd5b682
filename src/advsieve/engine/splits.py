"""Which source images a job gives to which part."""

from dataclasses import dataclass

from advsieve.cache.store import Cache
from advsieve.data.parts import PARTS, divide, hold_out_validation, take
from advsieve.engine.plan import Plan
from advsieve.engine.stages.images import PartImages, Source, find_source
from advsieve.errors import require
from advsieve.evaluation.calibration import images_needed, threshold_rank

WHOLE = {"fit": 0.0, "calibration": 1.0, "evaluation": 0.0}


@dataclass(frozen=True)
class Splits:
    """`parts` has fit, validation, calibration and evaluation. None of them has been read yet."""

    unseen: Source
    unseen_count: int
    parts: dict[str, PartImages]

    @property
    def have_own_size(self) -> bool:
        """Whether the images are files, and not arrays of the model's input size."""
        return all(source.image_names() for source in (self.unseen, self.parts["calibration"].source))


def split_images(plan: Plan, cache: Cache) -> Splits:
    settings = plan.settings
    unseen, count = find_source(cache, plan, "test")
    sources = dict.fromkeys([*PARTS, "validation"], unseen)
    whole = divide(count, dict(settings.shares), settings.split_seed)
    if settings.calibrate_on == "train":
        sources["calibration"], seen_count = find_source(cache, plan, "train", decodes=False)
        whole["calibration"] = divide(seen_count, WHOLE, settings.split_seed)["calibration"]
    whole["evaluation"] = whole["evaluation"][settings.skip_evaluation :]
    asked, usual = dict(settings.samples), dict(plan.usual_samples)
    positions = {part: take(part, whole[part], asked[part], usual[part]) for part in PARTS}
    positions["fit"], positions["validation"] = hold_out_validation(positions["fit"])

    needed_count, found = images_needed(settings.fpr), len(whole["calibration"])
    require(
        found >= needed_count,
        f"fpr={settings.fpr} needs at least {needed_count} calibration images, and the {count} unseen images "
        f"give {found}. Add images, or raise fpr or shares.calibration.",
    )
    threshold_rank(len(positions["calibration"]), settings.fpr)
    needed: list[str] = [settings.report_on]
    if plan.detector.needs.fitting:
        needed += ["fit", "validation"]
    if plan.attack.needs_fit:
        needed.append("fit")
    for part in needed:
        share = "fit" if part == "validation" else part
        require(positions[part], f"The {part} part has no images. Raise samples.{share} or shares.{share}.")
    splits = Splits(unseen, count, {part: PartImages(sources[part], positions[part]) for part in positions})
    require(
        settings.upload.size == "input" or splits.have_own_size,
        f"upload.size=own needs image files, and {plan.dataset_name} is arrays of the model's input size. "
        "Leave it at input, or give a folder of photos.",
    )
    return splits

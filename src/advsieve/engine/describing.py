"""What a job stores for `advsieve report` beyond its result: intervals of means, and illustrations."""

import json
import math
from dataclasses import asdict, replace

import numpy as np

from advsieve.cache.stage import key_of
from advsieve.cache.store import Cache
from advsieve.detectors import Detector
from advsieve.engine.job import JobOutputs
from advsieve.engine.plan import Plan
from advsieve.engine.result import SHORT
from advsieve.engine.stages.illustrations import NOTES, GalleryStrip, ImageStatistics, ValueCounts
from advsieve.evaluation.curves import detection_at
from advsieve.evaluation.rates import mean_of
from advsieve.rank import Rank
from advsieve.results import Result
from advsieve.results.record import GALLERY, RECORD, ROC_RATES


def report_files(plan: Plan, outputs: JobOutputs, result: Result, cache: Cache) -> dict[str, bytes]:
    """Return `report.json`, and `gallery.png` if an attack worked."""
    # Illustrations are light work, so they need no ranks.
    cache = replace(cache, execute=lambda stage, draft: stage.run(draft, Rank(shows_progress=False)))
    part, detector, floating = outputs.part, outputs.detector, plan.settings.pixels == "float"
    clean, attacked = (each.column("images", floating=floating) for each in (outputs.clean, outputs.attacked))
    record, success, files = dict(result.record().content), part.outcomes.success, {}

    def has_hook(name: str) -> bool:
        return getattr(plan.detector.spec.factories()[0], name, None) is not getattr(Detector, name)

    for name, most in (("confidence", 1.0), ("l2", math.inf)):  # The papers' claims of these take intervals.
        mean = mean_of(getattr(part.outcomes, name)[success])
        record["figures"][f"mean_{name}"] = asdict(mean) | {"high": mean.high and min(mean.high, most)}
    if plan.settings.record_entropy and has_hook("image_statistics"):
        for name, images, rows in (("clean", clean, slice(None)), ("adversarial", attacked, success)):
            for statistic, values in cache.ensure(ImageStatistics(detector, images)).read_json(NOTES).items():
                record["figures"][f"{name}_{statistic}"] = asdict(mean_of(np.array(values)[rows]))
    if success.any():
        row = int(np.argmax(success))  # The first that worked: it is not picked for its score.
        strip = cache.ensure(GalleryStrip(detector if has_hook("view") else None, clean, attacked, row))
        files[GALLERY] = strip.path(GALLERY).read_bytes()
        record["roc"] = detection_at(ROC_RATES, part.clean, part.adversarial).round(5).tolist()
        record["example"] = strip.read_json(NOTES) | {
            "images": key_of(attacked)[:SHORT],
            "label": int(part.outcomes.label[row]),
            "predicted": int(part.outcomes.predicted[row]),
            "names": [
                plan.data.shown_names()[each[row]] for each in (part.outcomes.label, part.outcomes.predicted)
            ],
            "flagged": [bool(scores[row] > result.threshold) for scores in (part.clean, part.attacked)],
        }
        if plan.settings.record_entropy and has_hook("reduced_images"):
            counts = cache.ensure(ValueCounts(detector, clean, attacked, row)).read_json(NOTES)
            record |= {"values": counts} if counts else {}
    return files | {RECORD: json.dumps(record, allow_nan=False).encode()}

"""Jobs with metrics that a test chooses, in the form in which real ones store them."""

import io

import numpy as np
import pytest
from PIL import Image

from advsieve.evaluation.calibration import calibrate
from advsieve.evaluation.measurement import ScoredPart, all_rates
from advsieve.evaluation.outcomes import Outcomes
from advsieve.evaluation.paired import JobScores
from advsieve.evaluation.rates import is_above_chance, proportion
from advsieve.results.record import ROC_RATES, Record
from advsieve.results.result import HEADLINE, Result

USUAL = {
    "dataset": "cifar10",
    "model": "resnet20",
    "source_model": "resnet20",
    "attack": "pgd",
    "attack_knew_detector": "false",
    "detector": "ebd",
    "pixels": "uint8",
    "fpr": "0.025",
    "split_seed": "0",
    "calibrate_on": "unseen",
    "report_on": "evaluation",
    "samples.calibration": "200",
    "samples.evaluation": "100",
}


def rate(value):
    if value is None:
        return {"value": None, "low": None, "high": None, "total": 0}
    return {"value": value, "low": max(0, value - 0.05), "high": min(1, value + 0.05), "total": 100}


def make_job(detected, *, seed=0, study="s", evasion=0.5, eps=None, fit=None, **given):
    """In `given`, `__` stands for a dot. `fit` is the attack and the model that it was fitted on."""
    settings = USUAL | {key.replace("__", "."): value for key, value in given.items()}
    settings["source_model"] = given.get("source_model", settings["model"])
    if eps:
        settings = {"attack.eps": eps, "effective_eps": eps} | settings
    if fit:
        differs = fit[0] != settings["attack"]
        settings |= {"fit_attack": fit[0], "fit_model": fit[1], "fit_attack_differs": str(differs).lower()}
        settings["fitted_elsewhere"] = str(differs or fit[1] != settings["model"]).lower()
    figures = {
        "detection_rate": rate(detected),
        "false_positive_rate": rate(0.02),
        "evasion_rate": rate(evasion),
    }
    figures |= {
        "attack_success_rate": rate(0.9),
        "threshold": {"value": 0.98},
        "fit_seconds": {"value": 12.0},
    }
    record = {"seed": seed, "settings": settings, "figures": figures}
    if detected is not None:
        record["roc"] = np.interp(ROC_RATES, [0, 1], [detected, 1]).tolist()
        example = {"gain": 4, "tiles": 5, "label": 1, "predicted": 2, "flagged": [False, True]}
        record["example"] = example | {"images": settings["attack"]}
    strip = io.BytesIO()
    Image.new("RGB", (40, 8)).save(strip, "PNG")
    return Record(study, record, {"gallery.png": strip.getvalue()}.__getitem__)


@pytest.fixture(scope="session")
def job():
    return make_job


def make_result(shift, *, attack="pgd", detector="ebd", seed=0, images=400, **fields):
    """A result whose clean scores are standard normal, and whose attacks score `shift` higher."""
    calibration, clean, attacked = np.random.default_rng(seed).normal([[0], [0], [shift]], 1, (3, images))
    success, label = np.arange(images) % 10 > 0, np.zeros(images, int)
    outcomes = Outcomes(label, label + success, clean, label == 0, success, clean, clean, clean)
    rates = all_rates(ScoredPart(outcomes, clean, attacked), calibration, 0.025, None)
    rates["clean_accuracy"] = proportion(label == 0)
    conditions = USUAL | {"attack": attack, "detector": detector, "seed": seed, "fpr": 0.025}
    return Result(
        **{name: rates[name].value for name in HEADLINE},
        threshold=calibrate(calibration, 0.025),
        above_chance=is_above_chance(rates["detection_rate"], rates["false_positive_rate"]),
        conditions={key: value for key, value in conditions.items() if "." not in key}
        | {"effective_eps": None},
        rates=rates,
        attack_sizes={},
        timings={},
        samples={"calibration": images, "evaluation": images},
        evaluation_indices=list(range(images)),
        validation_indices=[],
        evaluation_files=None,
        scores=JobScores(calibration, clean, attacked, success),
        **fields,
    )


@pytest.fixture(scope="session")
def result():
    return make_result

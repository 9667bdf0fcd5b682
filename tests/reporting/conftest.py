"""Jobs with figures that a test chooses, in the form in which real ones store them."""

import io

import numpy as np
import pytest
from PIL import Image

from advsieve.reporting.report.artifacts import ROC_RATES
from advsieve.reporting.report.rows import Job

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
    return Job(study, record, {"gallery.png": strip.getvalue()}.__getitem__)


@pytest.fixture(scope="session")
def job():
    return make_job

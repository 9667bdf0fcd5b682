"""Studies: the jobs that they list, and a whole one from its command to its report."""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode
from PIL import Image
from scipy import stats

from advsieve.cli import report as report_command
from advsieve.config import app, locations
from advsieve.config.overrides import hydra_arguments
from advsieve.config.preflight import fault_of
from advsieve.config.studies import sweep_jobs
from advsieve.errors import InputError
from advsieve.reporting.report.claims import read_claims
from advsieve.results.files import read_results
from advsieve.results.settings import read_selection


def listed(*arguments, check=False):
    app.register()
    with initialize_config_dir(str(locations.CONF), version_base="1.3"):
        loader = GlobalHydra.instance().config_loader()
        config = loader.load_configuration(
            "config", hydra_arguments(["-m", *arguments])[1:], RunMode.MULTIRUN
        )
        jobs = sweep_jobs(config, loader)
        assert not check or fault_of(config, jobs[-1], 0, loader) is None
    return [dict(override.split("=", 1) for override in job.overrides) for job in jobs]


def values(jobs, *keys):
    return {tuple(job.get(key) for key in keys) for job in jobs}


@pytest.mark.parametrize("study", locations.choices("experiment"))
def test_a_study_lists_sound_jobs_for_each_of_its_claims(study, tmp_path):
    for label in ("cat", "dog"):
        (tmp_path / label).mkdir()
        Image.new("RGB", (8, 8)).save(tmp_path / label / "1.png")
    own_data = [f"paths.folder={tmp_path}"] if study == "uploads" else []
    scales = {
        "": listed(f"experiment={study}"),
        "scale=paper": listed(f"experiment={study}", "scale=paper", *own_data, check=True),
    }
    for claim in read_claims(locations.ROOT / "results"):
        if claim.study == study:
            wanted = read_selection(claim.select.split())
            keys = wanted.keys() & {"dataset", "model", "attack", "detector"}
            assert any(all(job[key] in wanted[key] for key in keys) for job in scales[claim.options]), (
                claim.claim
            )


def test_listed_values_narrow_a_study_and_settings_go_only_where_they_exist():
    jobs = listed("experiment=ebd_entropy", "model=cnn,vgg16", "attack=fgsm,cw_next", "bit_depth=7")
    assert [(job["model"], job["attack"], job.get("attack.eps")) for job in jobs] == [
        ("cnn", "fgsm", "0.1"),
        ("cnn", "fgsm", "0.3"),
        ("cnn", "cw_next", None),
        ("vgg16", "fgsm", "0.01"),
        ("vgg16", "fgsm", "0.03"),
        ("vgg16", "cw_next", None),
    ]
    assert values(jobs, "dataset", "samples.evaluation") == {("mnist", "1000"), ("cifar10", "500")}


def test_a_value_of_one_grid_picks_out_that_grid():
    jobs = listed("experiment=ebd_detection", "dataset=cifar10", "calibrate_on=train")
    assert (len(jobs), values(jobs, "model", "attack")) == (6, {("resnet20", "fgsm")})


def test_other_values_take_the_place_of_the_studys():
    jobs = listed("experiment=ebd_detection", "dataset=mnist_sample", "samples.evaluation=9")
    assert values(jobs, "dataset", "model", "samples.evaluation", "calibrate_on") == {
        ("mnist_sample", None, "9", "unseen")
    }
    jobs = listed("experiment=lhe_comparison", "detector.backbone=resnet34", "seed=0,1")
    assert len(jobs) == 2 * 4 * 4 * 2
    assert {job["detector"] for job in jobs if job.get("detector.backbone") == "resnet34"} == {"lhe_resnet"}


def test_an_ablation_runs_its_usual_detector_once():
    jobs = listed("experiment=lhe_ablation")
    usual = pd.DataFrame(jobs).fillna("unset").mode().iloc[0]
    changes = sorted(sum(job[key] != usual[key] for key in job) for job in jobs)
    assert changes == [0, *[1] * 11, *[2] * 4]  # The backbones share a rate of their own.


def test_weights_reach_one_model_in_each_of_its_roles_and_training_reaches_all():
    given = ["checkpoints.cifar10.resnet20=a b", "paths.imagenet=x", "model.training.epochs=1"]
    jobs = listed("experiment=lhe_transfer", *given)
    for choice, role in (("model", "model"), ("model@fit_model", "fit_model")):
        found = values(jobs, choice, f"{role}.checkpoint", f"{role}.training.epochs", "dataset.path")
        assert found == {("resnet20", "'a b'", "1", None), ("vgg16", None, "1", None)}


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("scale=huge", "small or paper"),
        ("scale=small,paper", "one scale"),
        ("detector.windo=3", "None of these jobs has a setting detector.windo"),
        ("model.checkpoint=a", "checkpoints.DATASET.MODEL=FILE"),
        ("dataset.path=a", "paths.DATASET=DIR"),
        ("checkpoints.cifar10=a", "checkpoints.DATASET.MODEL=FILE"),
        ("checkpoints.cifar10.resnet21=a", "no model named resnet21"),
    ],
)
def test_mistakes_are_named(argument, message):
    with pytest.raises(InputError, match=message):
        listed("experiment=lhe_comparison", argument)


@pytest.fixture(scope="module")
def studied(new_bench, reference):
    """ImageNet is not at hand."""
    bench = new_bench(like=reference)
    arguments = ["-m", "experiment=ebd_entropy", "dataset=mnist,imagenet", "attack=fgsm", "attack.eps=0.2"]
    arguments += ["bit_depth=5,7", "samples.evaluation=60", f"paths.mnist={bench.digits}"]
    usual = bench.arguments
    bench.arguments = lambda *given: [each for each in usual(*given) if not each.startswith("dataset.path")]
    assert bench.status(*arguments) == 0
    return bench


def report(bench, *arguments):
    parser = argparse.ArgumentParser()
    report_command.add_arguments(parser)
    report_command.main(
        parser.parse_args(list(map(str, arguments)), argparse.Namespace(workdir=bench.workdir))
    )


def test_a_job_stores_its_entropies_and_an_example(studied):
    summary = pd.read_csv(studied.folder() / "summary.csv")
    assert summary["not_run"].tolist() == [0, 0, 1, 1]
    assert summary["scoring_seconds_an_image"][1] == pytest.approx(
        studied.result(1)["timings"]["scoring_seconds_an_image"]
    )
    record, scores = json.loads((studied.folder() / "0" / "report.json").read_text()), studied.scores(0)
    images = np.load(studied.digits / "test.npz")["x"][scores["index"]]
    for state, levels in (("before", images), ("after", np.round(images / 255 * 31))):
        expected = np.mean([stats.entropy(np.unique(each, return_counts=True)[1], base=2) for each in levels])
        assert record["figures"][f"clean_entropy_{state}"]["value"] == pytest.approx(expected)
    source = images[scores["success"].argmax(), ..., 0]
    sheet, example = np.asarray(Image.open(studied.folder() / "0" / "gallery.png"))[..., 0], record["example"]
    headings, strip = np.split(sheet, [example["heading"]])
    assert all(heading.min() < 100 for heading in np.split(headings, 5, 1))
    clean, adversarial, *_ = np.split(strip[:: example["zoom"], :: example["zoom"]], 5, 1)
    assert (clean == source).all()
    assert np.abs(adversarial.astype(int) - clean).max() == 51
    assert record["values"]["clean_before"]["distinct"] == len(np.unique(source))


def test_the_report_gives_the_jobs_figures_and_says_what_was_not_run(studied, tmp_path):
    report(studied, "--output", tmp_path, "--compare", "ebd bit_depth=5", "ebd bit_depth=7")
    page = (tmp_path / "report.html").read_text()
    assert "imagenet has no test images" in page
    assert page.count("<figure>") == len(list(tmp_path.glob("figures/*/*.svg"))) == 7
    (paired,) = tmp_path.glob("tables/*/paired*.csv")
    lead = studied.result(0)["detection_rate"] - studied.result(1)["detection_rate"]
    assert pd.read_csv(paired)["difference"][0].startswith(f"{lead:.1%}")


def test_result_files_take_a_selection_and_hold_no_paths(studied, tmp_path):
    report(studied, "--results", tmp_path, "bit_depth=7", "--filter", "metrics.auroc >= 0")
    (row,) = read_results(tmp_path, "ebd_entropy")
    assert row["auroc"].value == pytest.approx(studied.result(1)["auroc"], abs=1e-6)
    assert studied.digits.name not in (tmp_path / "ebd_entropy.csv").read_text()


def test_a_damaged_run_leaves_the_rest_to_report(studied, new_bench, capsys):
    bench = new_bench(cold=True)
    shutil.copytree(studied.workdir / "mlflow", bench.workdir / "mlflow")
    next(bench.workdir.rglob("report.json")).write_text("{")
    report(bench, "--results", bench.workdir / "results")
    assert "1 rows" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--study", "other"], "Choose from: ebd_entropy"),
        (["--filter", "what"], "cannot read the filter"),
        (["attack=cw"], "No finished job"),
        (["attack"], "key=value"),
        (["--compare", "ebd", "sid"], "Choose from: ebd bit_depth=5"),
        (["--output", Path(__file__)], "is a file"),
    ],
)
def test_a_bad_request_writes_nothing(studied, arguments, message):
    with pytest.raises(InputError, match=message):
        report(studied, *arguments)
    assert not (studied.workdir / "reports").exists()

import json
from collections import Counter

import pandas as pd
import pytest

from advsieve.bundle import read_description


def test_a_sweep_is_one_parent_with_named_jobs_and_pools_seeds(bench, capsys):
    assert bench.status("-m", "attack.eps=0.2,0.3", "bit_depth=2,6", "seed=0,1", "study=[b]x[/b]") == 0
    parent, *jobs = bench.runs()
    assert {job.data.tags["mlflow.parentRunId"] for job in jobs} == {parent.info.run_id}
    assert {run.info.status for run in bench.runs()} == {"FINISHED"}
    assert bench.client().get_experiment(parent.info.experiment_id).name == "[b]x[/b]"
    assert jobs[3].info.run_name == "eps=0.2 bit_depth=6 seed=1"
    assert [jobs[3].data.params[name] for name in ("eps", "bit_depth", "seed")] == ["0.2", "6", "1"]
    assert {file.path for file in bench.client().list_artifacts(parent.info.run_id)} == {
        "summary.csv",
        "heat_map.png",
        "roc.png",
    }

    results = [bench.result(job) for job in range(8)]
    computed = sum((Counter(result["job"]["computed"]) for result in results), Counter())
    assert (computed["targets"], computed["examples"]) == (1, 4)
    rates = pd.DataFrame([result["conditions"] | {"rate": result["detection_rate"]} for result in results])
    expected = rates.groupby(["eps", "bit_depth"])["rate"]
    summary = pd.read_csv(bench.folder() / "summary.csv")
    assert summary["detection_rate"].tolist() == pytest.approx(expected.mean().tolist())
    assert summary["detection_rate_std"].tolist() == pytest.approx(expected.std().tolist())
    worst = expected.mean().groupby("bit_depth").min()[6]
    assert f"{worst:.1%}" in capsys.readouterr().out.partition("over the attacks")[2]
    page = parent.data.tags["mlflow.note.content"]
    assert all(f"{rate:.1%} ±" in page for rate in expected.mean())
    assert f"detects {expected.mean().groupby('bit_depth').min().max():.1%}" in page


def test_a_failing_job_does_not_stop_the_others(bench, capsys):
    assert bench.status("-m", "attack=harmless", "attack.crashes=true,false", "bit_depth=9,6") == 1
    assert [run.info.status for run in bench.runs()] == ["FAILED", "FAILED", "FAILED", "FAILED", "FINISHED"]
    assert pd.read_csv(bench.folder() / "summary.csv")["failed"].tolist() == [1, 1, 1, 0]
    assert "ZeroDivisionError" in json.loads((bench.folder() / "1" / "failure.json").read_text())["error"]
    assert "bit_depth=9" in bench.runs()[1].data.tags["error"]
    assert bench.runs()[2].data.tags["error"] == "ZeroDivisionError: a fault in the user's code"
    messages = capsys.readouterr().err
    assert messages.startswith("Some jobs will fail: detector.bit_depth=9")
    assert "3 of 4 jobs failed" in messages


def test_a_role_can_be_swept_against_its_default(bench):
    assert bench.status("-m", "detector=spy", "fit_attack=null,fgsm", "samples.evaluation=9") == 0
    assert [bench.result(job)["conditions"]["fit_attack"] for job in (0, 1)] == ["watched", "fgsm"]


def test_each_job_of_a_sweep_exports_its_own_bundle(bench, tmp_path, capsys):
    assert bench.status("-m", "bit_depth=2,6", f"export={tmp_path}") == 0
    thresholds = [read_description(tmp_path / str(job)).threshold for job in (0, 1)]
    assert thresholds == [bench.result(job)["threshold"] for job in (0, 1)]
    for folder, words in ((tmp_path / "0", "inside the bundle"), (tmp_path, "bundles 1 would stay")):
        assert bench.status("-m", "bit_depth=3", f"export={folder}") == 2
        assert words in capsys.readouterr().err
    assert bench.status("-m", "bit_depth=2,9", f"export={tmp_path}") == 1
    assert f"{tmp_path / '1'} may be an earlier run's" in capsys.readouterr().err


@pytest.mark.parametrize(
    "launcher", [("joblib", "hydra.launcher.n_jobs=3"), ("submitit_local", "hydra.launcher.gpus_per_node=2")]
)
def test_parallel_jobs_on_a_cold_store_compute_each_stage_once(new_bench, reference, launcher):
    bench = new_bench(cold=True)
    sweep = "-m", "bit_depth=4,5,6", f"hydra/launcher={launcher[0]}", *launcher[1:]
    output = bench.complete(*sweep, environment={"CUDA_VISIBLE_DEVICES": "6,7"})
    assert set((bench.notes / "cards").read_text().split()) == {"6,7"}
    assert "3 at a time" in output
    assert sum(images for _, images in bench.work("training")) == 4 * 512
    assert sum(images for _, images in bench.work("attacking")) == reference.scores()["attacked"].sum()
    assert [run.info.status for run in bench.runs()] == ["FINISHED"] * 4
    assert bench.result(2)["rates"] == reference.result()["rates"]

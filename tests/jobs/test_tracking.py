import json
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from functools import partialmethod

import pandas as pd
import pytest
import yaml
from mlflow import MlflowClient
from PIL import Image

from advsieve.distributed.stopping import Stopped
from advsieve.results import Result
from advsieve.tracking.descriptions import COMMAND_TAG, ending
from advsieve.tracking.results import log_result, log_settings, log_stage
from advsieve.tracking.runs import read_runs
from advsieve.tracking.store import Store
from advsieve.workdir import Workdir


def test_a_run_can_be_found_by_its_settings_and_holds_its_metrics(reference, tmp_path):
    wanted = {"dataset": "mnist", "model": "watched", "attack": "watched", "eps": "0.3", "detector": "ebd"}
    wanted |= {"bit_depth": "6", "pixels": "uint8", "seed": "0", "attack.steps": "5"}
    (run,) = reference.runs(" and ".join(f"params.`{name}` = '{value}'" for name, value in wanted.items()))
    client, result = reference.client(), reference.result()
    for name in ("clean_accuracy", "threshold", "detection_rate", "false_positive_rate", "auroc"):
        assert run.data.metrics[name] == result[name]
    assert run.data.metrics["detection_rate_at_fpr_2.5"] == result["detection_rate"]

    client.download_artifacts(run.info.run_id, "", tmp_path)
    assert json.loads((tmp_path / "result.json").read_text()) == result
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["detector"]["bit_depth"] == 6
    assert "torch" in json.loads((tmp_path / "versions.json").read_text())
    for name in ("roc", "histogram", "examples"):
        assert len(Image.open(tmp_path / f"{name}.png").getcolors(2**24)) > 20

    sweep = pd.read_csv(tmp_path / "fpr_sweep.csv")
    at_default = sweep[sweep["calibrated_fpr"] <= 0.025].iloc[-1]
    assert at_default["detection_rate"] == pytest.approx(result["detection_rate"])
    charted = {
        point.step: point.value
        for point in client.get_metric_history(run.info.run_id, "fpr_sweep/detection_rate")
    }
    assert charted[round(at_default["calibrated_fpr"] * 10_000)] == result["detection_rate"]


def test_a_run_has_the_method_that_really_ran_and_its_doubts(new_bench, reference):
    bench, result = new_bench(), Result.load(reference.folder())
    result.settings["attack.method"], result.doubts = "queries", ["The mean fits badly."]
    with Store(Workdir(bench.workdir)).run("s", "attack.method=orthogonal seed=0") as run:
        log_settings(run, {"attack": {"method": "orthogonal", "eps": 8 / 255}}, {"attack": "adaptive"})
        log_result(run, result, {})
    (found,) = bench.runs()
    assert found.info.run_name == "attack.method=queries seed=0"
    assert found.data.params == {"attack": "adaptive", "attack.eps": "8/255", "attack.method": "queries"}
    assert (found.data.tags["doubts"], found.data.tags["chance"]) == (result.doubts[0], result.chance)


def test_the_report_finds_the_studies_past_mlflows_first_page(new_bench, monkeypatch):
    workdir = Workdir(new_bench().workdir)
    for study in "abc":
        with Store(workdir).run(study, "job"):
            pass
    one_a_page = partialmethod(MlflowClient.search_experiments, max_results=1)
    monkeypatch.setattr(MlflowClient, "search_experiments", one_a_page)
    assert [gap.study for gap in read_runs(workdir, [], {}, "").gaps] == ["a", "b", "c"]


def test_a_run_that_ends_early_gives_its_cause_its_stage_and_the_way_on(new_bench):
    bench = new_bench()
    store = Store(Workdir(bench.workdir))
    for error in (Stopped(signal.SIGTERM), KeyboardInterrupt(), KeyError("first line")):
        with suppress(type(error)), store.run("s", "job", tags={COMMAND_TAG: "advsieve run x=1"}) as run:
            log_stage(run, "attacking")
            raise error
    pages = [run.data.tags["mlflow.note.content"] for run in bench.runs()]
    assert [page.splitlines()[0] for page in pages] == [
        "**Killed.** It was stopped by the signal SIGTERM.",
        "**Killed.** It was stopped with Ctrl-C.",
        "**Failed.** KeyError: 'first line'",
    ]
    assert "raise error" in pages[2]
    assert "^^^" not in ending("Failed", {"error": "x"}, '  File "a.py", line 1\n    f(x)\n    ~^^^')
    assert all(
        "attacking" in page and "    advsieve run x=1" in page and "Running" not in page for page in pages
    )


def test_distinct_failures_stay_apart_and_one_that_later_succeeded_goes(new_bench, reference, tmp_path):
    bench = new_bench(like=reference)
    small, paths = "samples.evaluation=9", f"dataset.path={tmp_path / 'missing'},{bench.digits}"

    def gaps():
        return read_runs(Workdir(bench.workdir), [], {}, "").gaps

    assert bench.status("-m", "attack=harmless", "attack.crashes=true", "bit_depth=4,5", paths, small) == 1
    assert bench.status("-m", paths, small) == 1
    before = gaps()
    assert len({gap.subject for gap in before}) == len(before) == 5
    assert sum(gap.reason == "ZeroDivisionError: a fault in the user's code" for gap in before) == 2
    bench.run(small)
    assert gaps() == before[:4]


def test_other_hydra_programs_do_not_load_the_sweeper():
    program = "import sys, hydra.core.plugins as p; p.Plugins.instance(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert "hydra_plugins.hydra_joblib_launcher" in modules
    assert "advsieve" not in modules.replace("_editable_impl_advsieve", "")


def test_the_dashboard_serves_the_runs_and_a_job_can_log_to_it(new_bench, reference, monkeypatch):
    host, guest = new_bench(), new_bench(like=reference, cold=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "advsieve", "ui", "--port", str(port), "--workdir", host.workdir]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            assert f"http://127.0.0.1:{port}" in dashboard.stdout.readline()
            monkeypatch.setenv("NO_PROXY", "127.0.0.1")
            assert b"MLflow" in urllib.request.urlopen(f"http://127.0.0.1:{port}", timeout=60).read()
            with monkeypatch.context() as patch:
                patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
                result = guest.run()
        finally:
            dashboard.send_signal(signal.SIGINT)
    (run,) = host.runs()
    assert run.data.metrics["auroc"] == result["auroc"]
    assert not (guest.workdir / "mlflow").exists()
    with socket.socket() as client:
        assert client.connect_ex(("127.0.0.1", port)) != 0


def test_a_work_directory_may_move_and_have_any_name(new_bench, reference):
    bench = new_bench(like=reference, cold=True)
    bench.run("samples.evaluation=9")
    bench.workdir = bench.workdir.rename(bench.workdir.with_name("naïve 100%25 (#1)?"))
    bench.run()
    assert len(list(bench.workdir.glob("mlflow/artifacts/*/artifacts/roc.png"))) == len(bench.runs()) == 2
    assert bench.client().list_artifacts(bench.runs()[0].info.run_id)
    assert {path.name for path in bench.workdir.parent.iterdir()} == {bench.workdir.name, "notes"}

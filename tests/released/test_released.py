"""What version 0.1.0 stored must open whole. `make.py` says how these files were made."""

import json
import signal
import socket
import subprocess
import sys
import tarfile
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from advsieve import load_detector
from advsieve.cli import main
from advsieve.results import Result
from advsieve.tracking.store import Store
from advsieve.workdir import Workdir

HERE = Path(__file__).parent
IMAGES = np.load(HERE / "images.npy")
SCORES = json.loads((HERE / "scores.json").read_text())
RESULTS = {path.stem: json.loads(path.read_text()) for path in sorted((HERE / "results").iterdir())}
IN_STORE = {name: result for name, result in RESULTS.items() if name.startswith(("ebd", "spectral"))}


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """The old store, at another place than it was written in."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with tarfile.open(HERE / "mlflow.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def assert_as_released(name, scores, flags):
    expected = SCORES[name]
    # Another CPU rounds float32 differently.
    assert scores == pytest.approx(expected["scores"], abs=1e-3 * np.std(expected["scores"]), rel=1e-5)
    assert flags == expected["flags"]


def assert_holds(found, stored):
    """Keys may have been added since."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(found[key], value)
    else:
        assert found == stored


@pytest.mark.parametrize("name", ["lhe_resnet", "sieve", "spectral"])
def test_a_bundle_gives_the_same_scores(name):
    detector, images = load_detector(HERE / "bundles" / name), torch.from_numpy(IMAGES)
    assert_as_released(name, detector.score(images).tolist(), detector.flag(images).tolist())


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_opens_whole(name):
    assert_holds(Result.load(HERE / "results" / f"{name}.json").to_dict(), RESULTS[name])


def test_the_report_shows_the_runs(workdir):
    assert main(["report", "--workdir", str(workdir), "--output", str(workdir / "report")]) == 0
    (path,) = workdir.glob("report/tables/released/all-*.csv")
    table = pd.read_csv(path).set_index(["detector", "attack"])
    assert len(table) == len(IN_STORE) == 5
    for name, result in IN_STORE.items():
        row = table.loc[tuple(name.split("-"))]
        for metric in ("auroc", "detection_rate", "false_positive_rate"):
            assert row[f"{metric}:value"] == pytest.approx(result[metric], abs=1e-4)
    assert list(workdir.glob("report/figures/released/roc*.svg"))


def test_the_dashboard_serves_the_runs_and_their_files(workdir, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def get(path):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}", timeout=60) as response:
            return json.load(response)

    command = [sys.executable, "-m", "advsieve", "ui", "--port", str(port), "--workdir", workdir]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            assert f"http://127.0.0.1:{port}" in dashboard.stdout.readline()
            for result in IN_STORE.values():
                run = result["job"]["mlflow_run"]
                metrics = get(f"api/2.0/mlflow/runs/get?run_id={run}")["run"]["data"]["metrics"]
                assert {each["key"]: each["value"] for each in metrics}["auroc"] == result["auroc"]
                assert get(f"get-artifact?run_uuid={run}&path=result.json") == result
        finally:
            dashboard.send_signal(signal.SIGINT)


def test_the_mlflow_model_gives_the_same_scores(workdir, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", Store(Workdir(workdir)).uri)
    frame = mlflow.pyfunc.load_model(RESULTS["spectral-bim"]["job"]["mlflow_model"]).predict(IMAGES)
    assert_as_released("spectral", frame["score"].tolist(), frame["flagged"].tolist())

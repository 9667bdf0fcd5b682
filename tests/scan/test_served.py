"""The MLflow model gives encoded files the verdicts of `scan`."""

import base64
import json
import os
import socket
import subprocess
import sys
import sysconfig
import time
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image

from advsieve.data.kinds import Kind
from advsieve.reporting.pyfunc import _load_pyfunc
from advsieve.tracking.model import save_model

NAMES = ["flat.jpg", "noisy.jpg", "flat.webp", "flat.bmp", "cut.jpg"]


@pytest.fixture
def scanned(lines, export, measured):
    export(measured(), measured(Kind("larger", "jpeg", 75), 0.5), detector="advsieve.detectors.EBD")
    Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)).save(
        "noisy.jpg"
    )
    Image.new("RGB", (40, 99)).save("flat.jpg")
    Image.new("RGB", (40, 40)).save("flat.webp")
    Image.new("RGB", (16, 16)).save("flat.bmp")  # It ends in zeros.
    Path("cut.jpg").write_bytes(Path("noisy.jpg").read_bytes()[:900])
    found = list(lines(*NAMES).values())
    assert len({line["verdict"] for line in found}) == 4
    return [{name: value for name, value in line.items() if name != "inconclusive"} for line in found]


def present(rows):
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def test_bytes_and_base64_get_the_rows_of_scan_and_text_is_never_a_path(scanned):
    model, contents = _load_pyfunc("bundle"), [Path(name).read_bytes() for name in NAMES]
    texts = [base64.encodebytes(content).decode() for content in contents]
    for form in (contents, texts, np.array(texts), pd.DataFrame({"image": contents})):
        assert present(model.predict(form).to_dict("records")) == scanned
    assert present(model.predict(contents[0]).to_dict("records")) == scanned[:1]
    assert model.predict(["flat.jpg", None])["verdict"].tolist() == ["unreadable"] * 2
    assert model.predict(np.zeros((2, 3, 16, 16), int).tolist())["flagged"].tolist() == [False] * 2


def test_mlflow_serves_it(scanned, tmp_path):
    save_model(tmp_path / "bundle", tmp_path / "model")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    files = [base64.b64encode(Path(name).read_bytes()).decode() for name in NAMES]
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/invocations",
        json.dumps({"inputs": files}).encode(),
        {"Content-Type": "application/json"},
    )
    serve = ["mlflow", "models", "serve", "-m", "model", "--env-manager", "local", "--port", str(port)]
    # MLflow looks for uvicorn on the path, as in an activated environment.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    server = subprocess.Popen([sys.executable, "-m", *serve], env=os.environ | {"PATH": path})
    try:
        for _ in range(600):
            with socket.socket() as knock:
                if server.poll() is not None or not knock.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.3)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            assert present(json.load(response)["predictions"]) == scanned
    finally:
        for process in psutil.Process(server.pid).children(recursive=True):
            process.kill()
        server.kill()
        server.wait()

"""`advsieve ui`: MLflow's dashboard on the work directory's runs."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

from advsieve.errors import InputError, JobError
from advsieve.tracking.store import Store, own_server, require_runs
from advsieve.workdir import Workdir

HOST = "127.0.0.1"
SECONDS_BETWEEN_CHECKS = 10


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def first_page(store: Store) -> str:
    """Return the table of the latest study's runs, in MLflow's view for model training."""
    studies = store.client.search_experiments(max_results=1, order_by=["creation_time DESC"])
    return f"experiments/{studies[0].experiment_id if studies else 0}/runs?workflowType=machine_learning"


def serve(workdir: Workdir, port: int) -> None:
    if (own_server() or "").startswith(("http:", "https:")):
        print("Your runs are on the server that MLFLOW_TRACKING_URI names. Open that address in a browser.")
        return
    require_runs(workdir)
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} is in use or not allowed. Choose another with --port.") from error
    store = Store(workdir)
    store.close_abandoned_runs()
    options = ["--backend-store-uri", store.uri, "--host", HOST, "--port", str(port), "--workers", "1"]
    options += ["--no-serve-artifacts", "--default-artifact-root", store.artifacts]
    log_path = workdir.path / "dashboard.log"
    # Its background jobs serve features that advsieve does not use, and would start many processes.
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with log_path.open("wb") as log:
        command = [sys.executable, "-m", "mlflow", "server", *options]
        server = subprocess.Popen(command, stdout=log, stderr=log, env=environment, start_new_session=True)
    try:
        while server.poll() is None and not is_listening(port):
            time.sleep(0.1)
        if server.poll() is None:
            address = f"http://{HOST}:{port}/#/{first_page(store)}"
            print(f"The dashboard is at {address}\nPress Ctrl-C to stop it.", flush=True)
        while server.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                server.wait(SECONDS_BETWEEN_CHECKS)
            store.close_abandoned_runs()
        raise JobError(f"MLflow's server stopped. Its messages are in {log_path}.")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()

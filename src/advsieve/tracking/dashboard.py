"""`advsieve ui`: MLflow's dashboard on the work directory's runs, with a link to each study's latest."""

import json
import logging
import socket
import threading
import warnings
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

import uvicorn
from flask import redirect, request
from mlflow.entities import Experiment

from advsieve.errors import InputError, JobError
from advsieve.tracking.descriptions import DESCRIPTION_TAG
from advsieve.tracking.store import Store, own_server, require_runs, store_errors
from advsieve.tracking.views import (
    BROWSER_DEFAULTS,
    MODE,
    PARENT_TAG,
    run_page,
    table_page,
    view_tag,
)
from advsieve.workdir import Workdir

HOST = "127.0.0.1"
SECONDS_BETWEEN_CHECKS = 10

logger = logging.getLogger(__name__)


def latest_runs(store: Store) -> list[tuple[Experiment, Any]]:
    """Return each study that has runs with its latest, the one that was used last first."""
    latest = [
        (study, run)
        for study in store.experiments()
        for run in store.client.search_runs(
            [study.experiment_id], max_results=1, order_by=["start_time DESC"]
        )
    ]
    return sorted(latest, key=lambda pair: -pair[1].info.start_time)


def first_page(store: Store, study: Experiment, latest: Any) -> str:
    """Return the page of the latest sweep, or the table of its jobs while it has no summary.

    After a lone job it is the table of the whole study.
    """
    is_sweep = "jobs" in latest.data.params
    sweep = latest.info.run_id if is_sweep else latest.data.tags.get(PARENT_TAG)
    if sweep:
        found = store.client.get_run(sweep).data
        if "jobs_finished" in found.metrics and DESCRIPTION_TAG in found.tags:
            return run_page(study.experiment_id, sweep)
    name, view = view_tag(sweep)
    if name not in study.tags:
        store.client.set_experiment_tag(study.experiment_id, name, view)
    return table_page(study.experiment_id, sweep)


def application(store: Store) -> Any:
    """Return MLflow's own server, with our defaults in its page, and with `/latest?study=NAME`."""
    with warnings.catch_warnings(action="ignore"):  # Of what MLflow's own libraries deprecate.
        from mlflow.server import app, fastapi_app, handlers

    head = files(__package__).joinpath("head.html").read_text("utf-8")
    head = head.replace("GIVEN", json.dumps([MODE, BROWSER_DEFAULTS]))
    index = Path(str(app.static_folder), "index.html").read_text("utf-8").replace("</head>", f"{head}</head>")
    app.before_request(lambda: index if request.path == "/" else None)

    @app.route("/latest")
    def latest() -> Any:
        name = request.args.get("study")
        for study, run in latest_runs(store):
            if name in (None, study.name):
                return redirect(f"/{first_page(store, study, run)}")
        return ('No study of that name has runs. <a href="/">See all.</a>', 404) if name else redirect("/")

    handlers.initialize_backend_stores(store.uri, store.uri, store.artifacts)
    return fastapi_app.create_fastapi_app(app)


def watch_runs(store: Store, ended: threading.Event) -> None:
    while not ended.wait(SECONDS_BETWEEN_CHECKS):
        try:
            store.close_abandoned_runs()
        except JobError as error:
            logger.warning("Killed runs may still show as running. %s", error)


def serve(workdir: Workdir, port: int) -> None:
    """Serve the dashboard on this machine's `port` until a signal ends it."""
    if (own_server() or "").startswith(("http:", "https:")):
        print("Your runs are on the server that MLFLOW_TRACKING_URI names. Open that address in a browser.")
        return
    require_runs(workdir)
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} is in use or not allowed. Choose another with --port.") from error
    # The server logs every request that fails, as for a file that the page only tries.
    log = logging.FileHandler(workdir.path / "dashboard.log", "w")
    for name in ("mlflow", "uvicorn"):
        logging.getLogger(name).handlers, logging.getLogger(name).propagate = [log], False
    store, ended = Store(workdir), threading.Event()
    store.close_abandoned_runs()
    with store_errors():
        server = uvicorn.Server(
            uvicorn.Config(application(store), log_config=None, timeout_graceful_shutdown=3)
        )
        names = [study.name for study, _ in latest_runs(store)]
    address = f"http://{HOST}:{listener.getsockname()[1]}/latest"
    links = [f"  {name:{max(map(len, names))}}  {address}?study={quote(name, '')}" for name in names]
    print(f"The dashboard is at {address}", *links, "Press Ctrl-C to stop it.", sep="\n", flush=True)
    threading.Thread(target=watch_runs, args=(store, ended), daemon=True).start()
    try:
        server.run([listener])
    finally:
        ended.set()
    raise JobError(f"MLflow's server stopped. Its messages are in {log.baseFilename}.")

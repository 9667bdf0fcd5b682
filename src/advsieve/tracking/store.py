"""The MLflow store: the user's server, or else SQLite in the work directory."""

import hashlib
import os
import signal
import socket
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from advsieve.distributed.stopping import Stopped
from advsieve.errors import JobError, NotRunError, cause, explain, first_line, require
from advsieve.tracking.descriptions import DESCRIPTION_TAG, PROCESS_TAG, RUNNING, ending
from advsieve.tracking.views import PARENT_TAG, view_tag
from advsieve.workdir import Workdir

LEASE_TAG, NOT_RUN_TAG = "advsieve.lease", "advsieve.not_run"
ARTIFACT_COLUMNS = {"experiments": "artifact_location", "runs": "artifact_uri"}
EXPERIMENT_TAGS = dict([("mlflow.experimentKind", "custom_model_development"), view_tag()])
DATABASE = "mlflow.db"


def sqlite_uri(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def own_server() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def require_runs(workdir: Workdir) -> None:
    require(
        own_server() or (workdir.mlflow / DATABASE).exists(),
        f"There are no runs in {workdir.path}. Run `advsieve run` first, or name the folder with --workdir.",
    )


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        remedy = "Check MLFLOW_TRACKING_URI" if own_server() else "Check that the disk has space"
        raise JobError(f"MLflow failed: {first_line(error)} {remedy}, then run the same command.") from error


def all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    """Yield all that one of the client's `search_` methods finds. A call gives only one page."""
    page = search()
    yield from page
    while page.token:
        yield from (page := search(page_token=page.token))


def why_stopped(error: BaseException) -> str:
    if isinstance(error, Stopped) and error.signal_number != signal.SIGINT:
        return f"It was stopped by the signal {signal.Signals(error.signal_number).name}."
    if isinstance(error, Stopped | KeyboardInterrupt):
        return "It was stopped with Ctrl-C."
    return explain(error.__cause__ or error)


def why_abandoned(tags: Mapping[str, str]) -> str:
    return (
        f"{tags.get(PROCESS_TAG, 'Its process')} ended without notice, as one does after kill -9, when "
        "memory or a scheduler's time runs out, or when the command that started it is stopped."
    )


@dataclass(frozen=True)
class Run:
    client: MlflowClient
    id: str
    experiment: str

    def log(
        self,
        parameters: Mapping[str, Any] | None = None,
        series: Mapping[str, Mapping[int, float]] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """`series` gives each metric's value at each step."""
        now = int(time.time() * 1000)
        metrics = [
            Metric(name, value, now, step)
            for name, steps in (series or {}).items()
            for step, value in steps.items()
        ]
        params = [Param(name, str(value)) for name, value in (parameters or {}).items()]
        self.client.log_batch(self.id, metrics, params, [RunTag(*tag) for tag in (tags or {}).items()])

    def attach(self, files: Mapping[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as staged:
            for name, content in files.items():
                Path(staged, name).write_bytes(content)
            self.client.log_artifacts(self.id, staged)

    def end_early(self, status: str, explanation: str, *, not_run: bool = False) -> None:
        """Close the run as `FAILED` or `KILLED`, and say on its page why, and how to go on."""
        error = cause(explanation)
        tags = {"error": error[:5000]} | ({NOT_RUN_TAG: "true"} if not_run else {})
        known = self.client.get_run(self.id).data.tags | tags
        outcome = "Not run" if not_run else status.capitalize()
        tags[DESCRIPTION_TAG] = ending(outcome, known, explanation.rstrip().removesuffix(error))
        self.log(tags=tags)
        self.client.set_terminated(self.id, status)


class Store:
    def __init__(self, workdir: Workdir) -> None:
        self.workdir = workdir
        self.uri = own_server() or sqlite_uri(workdir.mlflow / DATABASE)
        self.artifacts = (workdir.mlflow / "artifacts").as_uri()
        self.lease_prefix = "run-" + hashlib.sha256((own_server() or "").encode()).hexdigest()[:8]
        with store_errors():
            if not own_server():
                self.create_database()
                self.follow_move()
            self.client = MlflowClient(self.uri)

    def create_database(self) -> None:
        """MLflow builds its schema in many steps, without a lock. Only a whole one takes the real name."""
        database = self.workdir.mlflow / DATABASE
        if database.exists():
            return
        with self.workdir.lock("mlflow"):
            if not database.exists():
                self.workdir.mlflow.mkdir(exist_ok=True)
                for leftover in self.workdir.mlflow.glob("partial-*.db*"):
                    leftover.unlink()
                draft = database.with_name(f"partial-{os.getpid()}-{time.time_ns()}.db")
                MlflowClient(sqlite_uri(draft)).search_experiments()
                draft.rename(database)

    def follow_move(self) -> None:
        """MLflow makes every artifact path absolute, and has no call or command that changes one later."""
        with closing(sqlite3.connect(self.workdir.mlflow / DATABASE, timeout=60)) as database, database:
            ours = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE ?"
            for (old,) in database.execute(ours, ["file://%/mlflow/artifacts"]).fetchall():
                for table, column in ARTIFACT_COLUMNS.items() if old != self.artifacts else ():
                    change = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                    database.execute(f"{change} WHERE instr({column}, ?) = 1", [old, self.artifacts, old])

    def experiments(self, view: int = ViewType.ACTIVE_ONLY) -> list[Experiment]:
        return list(all_pages(partial(self.client.search_experiments, view)))

    def experiment(self, study: str) -> str:
        with self.workdir.lock("mlflow"):
            found = self.client.get_experiment_by_name(study)
            if found is None:
                artifacts = None if own_server() else self.artifacts
                return str(self.client.create_experiment(study, artifacts, EXPERIMENT_TAGS))
        require(
            found.lifecycle_stage == "active",
            f"The study {study} was deleted in MLflow, which keeps its name reserved. Choose another study.",
        )
        return str(found.experiment_id)

    @contextmanager
    def run(
        self, study: str, name: str, parent: str | None = None, tags: Mapping[str, str] | None = None
    ) -> Iterator[Run]:
        """Keep a run open while the block lasts. Should this process be killed, a later one closes it."""
        with store_errors(), self.workdir.lease(self.lease_prefix) as lease:
            self.close_abandoned_runs()
            tags = {
                LEASE_TAG: lease,
                "mlflow.source.name": "advsieve",
                DESCRIPTION_TAG: RUNNING,
                **(tags or {}),
            }
            tags[PROCESS_TAG] = f"Process {os.getpid()} on {socket.gethostname()}"
            tags |= {PARENT_TAG: parent} if parent else {}
            created = self.client.create_run(self.experiment(study), None, tags, name).info
            run = Run(self.client, created.run_id, created.experiment_id)
            try:
                yield run
            except BaseException as error:
                with suppress(Exception):  # On a full disk this fails too, and must not hide the cause.
                    if isinstance(error, Exception):
                        run.end_early("FAILED", explain(error), not_run=isinstance(error, NotRunError))
                    else:
                        run.end_early("KILLED", why_stopped(error))
                    self.workdir.settle(lease)
                raise
            self.client.set_terminated(run.id)
            self.workdir.settle(lease)

    def close_abandoned_runs(self) -> None:
        """Mark the runs of processes that have died as killed."""
        with store_errors(), self.workdir.lock("leases"):
            dead = [lease for lease, alive in self.workdir.leases(self.lease_prefix).items() if not alive]
            experiments = self.experiments(ViewType.ALL) if dead else []
            for lease in dead:
                query = f"tags.`{LEASE_TAG}` = '{lease}' and attributes.status = 'RUNNING'"
                for found in self.client.search_runs([each.experiment_id for each in experiments], query):
                    run = Run(self.client, found.info.run_id, found.info.experiment_id)
                    run.end_early("KILLED", why_abandoned(found.data.tags))
                self.workdir.settle(lease)

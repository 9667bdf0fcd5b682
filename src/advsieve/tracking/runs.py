"""Reading jobs from the MLflow store."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlflow.exceptions import MlflowException

from advsieve.errors import InputError, first_line, require
from advsieve.results.record import FORMAT, RECORD, Record
from advsieve.results.settings import Wanted, matches
from advsieve.tracking.attempts import Gap, find_gaps
from advsieve.tracking.store import Store, all_pages, require_runs, store_errors
from advsieve.workdir import Workdir

PAGE = 5000


@dataclass
class Found:
    records: list[Record] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


def read_artifact(store: Store, run: Any, name: str) -> bytes:
    """Raise `OSError` if the run has no such file."""
    place = urlparse(run.info.artifact_uri)
    if place.scheme in ("", "file"):  # MLflow would look the run up again, and copy the file.
        return Path(url2pathname(place.path), name).read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        try:
            return Path(store.client.download_artifacts(run.info.run_id, name, folder)).read_bytes()
        except MlflowException as error:
            raise OSError(first_line(error)) from error


def search(store: Store, experiments: Sequence[str], query: str) -> Iterator[Any]:
    find = partial(
        store.client.search_runs, list(experiments), query, max_results=PAGE, order_by=["start_time"]
    )
    try:
        yield from all_pages(find)
    except MlflowException as error:
        if query and error.error_code == "INVALID_PARAMETER_VALUE":
            example = '--filter "metrics.auroc > 0.9"'
            raise InputError(f"MLflow cannot read the filter: {first_line(error)} Try {example}.") from error
        raise


def read_record(store: Store, study: str, run: Any) -> Record | None:
    if run.info.status != "FINISHED":
        return None
    read = partial(read_artifact, store, run)
    try:
        content = json.loads(read(RECORD))
        return Record(study, content, read) if content["format"] == FORMAT else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def read_runs(workdir: Workdir, studies: Sequence[str], selection: Wanted, query: str) -> Found:
    """Return the jobs of `studies`, or of all, oldest first."""
    require_runs(workdir)
    store, found, failures, successes = Store(workdir), Found(), [], []
    if os.access(workdir.locks, os.W_OK):
        store.close_abandoned_runs()
    with store_errors():
        names = {each.experiment_id: each.name for each in store.experiments()}
        known = sorted(set(names.values()) - {"Default"})
        for study in studies:
            require(study in names.values(), f"There is no study {study}. Choose from: {', '.join(known)}.")
        for run in search(
            store, [key for key, name in names.items() if name in studies or not studies], query
        ):
            if run.data.tags.get("mlflow.source.name") != "advsieve" or "jobs" in run.data.params:
                continue  # Another program's run, or a sweep's parent.
            study = names[run.info.experiment_id]
            if record := read_record(store, study, run):
                successes.append(run)
                if matches({**run.data.params, **record.settings}, selection):
                    found.records.append(record)
            elif matches(run.data.params, selection):
                failures.append(run)
    found.gaps = find_gaps(failures, successes, names)
    return found

"""Two detectors compared image by image."""

import csv
import io
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from advsieve.evaluation.paired import Trial, paired_difference
from advsieve.reporting.report.artifacts import FPR_SWEEP, SCORES, setting_number
from advsieve.reporting.report.boards import DETECTION, Board, Line
from advsieve.reporting.report.rows import Job, Row
from advsieve.reporting.report.table import Table, cell, written


def columns(job: Job, file: str, *names: str) -> list[NDArray[np.str_]]:
    with job.opened(file) as content:
        header, *rows = csv.reader(io.StringIO(content.decode()))
        return [np.array([row[place] for row in rows]) for place in map(header.index, names)]


def read_trial(job: Job) -> Trial:
    (calibration,) = columns(job, FPR_SWEEP, "threshold")  # Each calibration score is one of its thresholds.
    attacked, success = columns(job, SCORES, "attacked_score", "success")
    return Trial(calibration.astype(float), attacked.astype(float), success == "True")


def difference(one: Row, other: Row) -> list[str]:
    rivals = {job.record["seed"]: job for job in other.jobs}
    shared = [job for job in one.jobs if job.record["seed"] in rivals]
    pairs = [(read_trial(job), read_trial(rivals[job.record["seed"]])) for job in shared]
    rate = paired_difference(pairs, setting_number(one.settings["fpr"]) or 0)
    if rate.low is None or rate.high is None:
        return [written(DETECTION, rate), "", str(len(pairs))]
    verdict = "higher" if rate.low > 0 else "lower" if rate.high < 0 else "no clear difference"
    return [written(DETECTION, rate), verdict, str(len(pairs))]


def paired_table(board: Board, one: Line, other: Line) -> Table | None:
    rows = [
        [
            attack,
            *(cell(line.cells[attack], DETECTION) for line in (one, other)),
            *difference(one.cells[attack], other.cells[attack]),
        ]
        for attack in board.attacks
        if attack in one.cells and attack in other.cells
    ]
    header = ["attack", one.name, other.name, "difference", "the first is", "seeds paired"]
    note = "Both are tried on the same source images, and the interval includes both thresholds' noise."
    return Table("Paired difference in detection rate", board.title, header, rows, note) if rows else None


def paired_tables(board: Board, compared: Sequence[Sequence[str]]) -> Iterator[Table]:
    """Compare each pair of detectors in `compared`, which go by their names on the board."""
    lines = {line.name: line for line in board.lines}
    for one, other in compared:
        if one in lines and other in lines and (table := paired_table(board, lines[one], lines[other])):
            yield table

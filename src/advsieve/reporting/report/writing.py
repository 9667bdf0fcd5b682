"""From the store to the report's folder, or to the result files."""

import argparse
import math
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from advsieve.errors import require
from advsieve.reporting.report.page import PAGE, report_files, slug
from advsieve.reporting.report.sections import compare_leaders, limit_charts, make_sections
from advsieve.reporting.terminal import say
from advsieve.results.files import result_csv
from advsieve.results.pooling import Row, group_by, pool_records
from advsieve.results.settings import read_selection
from advsieve.tracking.runs import Found, read_runs
from advsieve.workdir import Workdir, absolute, write_atomically

PANELS, PAIRS = 130, 100
"""As many as leave a report on 1,000 runs under 20 s."""
READING = (
    "Brackets hold 95% intervals, which for detection include the threshold's own noise. With several seeds "
    "a metric is their mean ± their standard deviation, and its interval the mean of theirs. Nothing is "
    "averaged across protocols. Unless its name says otherwise, a detector that learns from attacks was "
    "fitted on the one that it meets."
)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for parent in sorted({(folder / name).parent for name in files}):
        parent.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)


def write_results(folder: Path, rows: list[Row]) -> None:
    studies = group_by(rows, lambda row: row.study)
    for study in studies:
        require(
            re.fullmatch(r"\w[\w.\-]*", study),
            f"The study {study} cannot name a file. Leave it out with --study, or rename it in MLflow.",
        )
    write_files(folder, {f"{study}.csv": result_csv(same) for study, same in studies.items()})
    for study, same in studies.items():
        say(f"{folder / f'{study}.csv'}: {len(same)} rows")


def write_page(folder: Path, found: Found, rows: list[Row], options: argparse.Namespace) -> None:
    sections = make_sections(rows, found.gaps, options.compare)
    counted = sum(row.seeds for row in rows)
    seeds = len({(each.identity, each.seed) for each in found.records})
    repeats, gaps = len(found.records) - seeds, len(found.gaps)
    notes = [f"Jobs: {counted:,}. Repeats, counted once: {repeats:,}. Without a result: {gaps:,}."]
    if seeds > counted:
        notes.append(f"Seeds that ran other code than their job's latest run, left out: {seeds - counted:,}.")
    boards = [(section.study, section.board) for section in sections if section.board]
    notes += dict.fromkeys(f"Doubt in {study}: {doubt}" for study, board in boards for doubt in board.doubts)
    if terms := " ".join([*options.settings, options.filter]).strip():
        notes.append(f"Only runs with {terms} are shown.")
    panels, pairs = (math.inf, math.inf) if options.full else (PANELS, PAIRS)
    charts, comparisons = (
        limit_charts(sections, panels),
        0 if options.compare else compare_leaders(sections, pairs),
    )
    if charts or comparisons:
        notes.append(
            f"To keep it quick, {charts} figures and {comparisons} paired differences are left out. "
            "Narrow the report, or add --full."
        )
    files = report_files(sections, [*notes, READING], options.figures, options.figure_width)
    tables = {
        f"tables/{slug(study)}/all-figures.csv": result_csv(same)
        for study, same in group_by(rows, lambda row: row.study).items()
    }
    write_files(folder, tables | files)
    say("\n".join([*notes, f"Report: {folder / PAGE}"]))


def write_report(options: argparse.Namespace) -> None:
    workdir, selection = Workdir.at(options.workdir), read_selection(options.settings)
    usual = workdir.path / "reports" / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
    folder = absolute(options.results or options.output or usual)
    require(
        options.figure_width is None or 2 <= options.figure_width <= 20,
        "--figure-width takes 2 to 20 inches.",
    )
    require(not folder.is_file(), f"{folder} is a file. Name a folder to write into.")
    found = read_runs(workdir, options.study + selection.pop("study", []), selection, options.filter)
    require(
        found.records or (found.gaps and not options.results),
        "No finished job matches. Check the settings and the filter, or see the runs with `advsieve ui`.",
    )
    rows = pool_records(found.records)
    if options.results:
        write_results(folder, rows)
    else:
        write_page(folder, found, rows, options)

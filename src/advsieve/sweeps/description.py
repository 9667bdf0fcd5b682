"""The page of a sweep in the dashboard: who leads, the ranking, every job's rate, and the figures."""

from collections.abc import Collection, Iterator, Sequence

from advsieve.errors import cause
from advsieve.reporting.report.table import Table
from advsieve.results.boards import DETECTION, MAIN_RATES
from advsieve.results.text import LABELS, explain_marks
from advsieve.sweeps.summary import Group, all_results, grid, shared_conditions
from advsieve.tracking.descriptions import LONGEST, RUNNING, figure, joined, table, text
from advsieve.tracking.store import Run
from advsieve.tracking.views import table_page

FIGURES = {"roc.png": "Detection rate against false-positive rate", "heat_map.png": "Detection rates"}
ROOM_FOR_AN_ENDING = 1000
MOST_FAILURES = 5


def links(run: Run) -> str:
    jobs, chart = (table_page(run.experiment, run.id, as_chart=as_chart) for as_chart in (False, True))
    return f"Its jobs [in a table]({jobs}) and [in a chart]({chart})."


def while_running(run: Run) -> str:
    return f"{RUNNING} The ranking will stand here once every job has ended.\n\n{links(run)}"


def job_rates(groups: Sequence[Group]) -> str:
    """Return one grid of detection rates if two or more settings vary, and else a line for each job."""
    if len(groups[0].varied) > 1:
        frame = grid(groups, lambda group: group.cell(DETECTION, True)).fillna("")
        header = [frame.index.name, *(f"{frame.columns.name}={value}" for value in frame.columns)]
        title, rows = "Detection rate", [list(row) for row in frame.itertuples(name=None)]
    else:
        names = [*MAIN_RATES, "auroc", "attack_success_rate"]
        title, header = "Jobs", [*groups[0].varied, *map(LABELS.__getitem__, names)]
        rows = [[*group.labels.values(), *(group.cell(name, True) for name in names)] for group in groups]
    notes = " ".join([f"{shared_conditions(groups)}. Brackets hold 95% intervals.", *explain_marks(rows)])
    return f"#### {title}\n\n{table(header, rows)}\n\n{text(notes.lstrip('. '))}"


def failures(groups: Sequence[Group]) -> Iterator[str]:
    lines = [
        f"- {text(' '.join(f'{key}={value}' for key, value in group.varied.items() if value))} "
        f"{'was not run' if failure.not_run else 'failed'}: {text(cause(failure.error)[:200])}"
        for group in groups
        for failure in dict.fromkeys(group.failures)
    ]
    if lines:
        more = [f"- {len(lines) - MOST_FAILURES} more"] if len(lines) > MOST_FAILURES else []
        yield "#### Without a result\n\n" + "\n".join([*lines[:MOST_FAILURES], *more])


def description(run: Run, groups: Sequence[Group], rankings: Sequence[Table], files: Collection[str]) -> str:
    """Return the Markdown for a sweep that has ended. `files` are the names of its artifacts."""
    ranked = [
        f"**{text(each.verdict)}**\n\n{table(each.header, each.rows)}\n\n"
        + text(" ".join([f"{each.title}: {each.scope}.", *explain_marks(each.rows)]))
        for each in rankings
    ]
    # Several protocols have a ranking each, and only the grid shows them together.
    tables = [*ranked, job_rates(groups)] if len(ranked) == 1 else [job_rates(groups), *ranked]
    doubts = [f"**Doubt:** {text(doubt)}" for doubt in all_results(groups).doubts]
    figures = [figure(run.id, name, shows) for name, shows in FIGURES.items() if name in files]
    end = "\n\n".join([links(run), *figures, *failures(groups)])
    return f"{joined([*doubts, *tables], LONGEST - ROOM_FOR_AN_ENDING - len(end))}\n\n{end}"

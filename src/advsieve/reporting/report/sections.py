"""What the report holds, and in which order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from advsieve.reporting.report.charts import Chart
from advsieve.reporting.report.crossings import fpr_grids, pixel_tables, transfers, upload_tables
from advsieve.reporting.report.curves import ablation_charts, budget_charts, heat_maps, roc_charts
from advsieve.reporting.report.entropy import entropy_charts
from advsieve.reporting.report.gallery import gallery_charts
from advsieve.reporting.report.leaderboard import TABLES, judged_leaderboard, paired_table
from advsieve.reporting.report.sizes import FEWEST_SIZES, size_charts, size_tables
from advsieve.reporting.report.table import Table
from advsieve.results.boards import Board, make_boards
from advsieve.results.comparing import check_pair
from advsieve.results.pooling import Row, group_by
from advsieve.tracking.attempts import Gap

ALWAYS_OPEN = ("leaderboard", "detection", "adaptive_ranking", "adaptive", "attacks")
CHARTS = (ablation_charts, budget_charts, roc_charts, entropy_charts, gallery_charts)


@dataclass
class Section:
    """`details` are the tables that stay folded until the reader opens them."""

    study: str
    title: str
    tables: list[Table] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    details: list[Table] = field(default_factory=list)
    board: Board | None = None


def board_section(study: str, board: Board, compared: Sequence[Sequence[str]]) -> Section:
    section = Section(
        study, board.title, charts=[chart for make in CHARTS for chart in make(board)], board=board
    )
    for kind, make in (TABLES | {"leaderboard": judged_leaderboard}).items():
        if table := make(board):
            (section.tables if kind in ALWAYS_OPEN else section.details).append(table)
    section.tables += filter(None, (paired_table(board, *pair) for pair in compared))
    return section


def crossing_section(study: str, rows: Sequence[Row]) -> Section:
    found = list(transfers(rows))
    details = [table for transfer in found for table in transfer.tables()]
    grids = list(fpr_grids(rows))
    tables = [*(table for table, _ in grids), *upload_tables(rows), *pixel_tables(rows)]
    tables += size_tables(rows, FEWEST_SIZES)
    charts = [*size_charts(rows), *map(heat_maps, [*(grid for _, grid in grids), *found])]
    return Section(study, "Side by side", tables, charts, details)


def gap_section(study: str, gaps: Sequence[Gap]) -> Section:
    rows = [[gap.subject, gap.outcome, gap.reason, str(count)] for gap, count in Counter(gaps).items()]
    table = Table("Jobs without a result", study, ["job", "outcome", "reason", "jobs"], rows, labels=4)
    return Section(study, "Not run or failed", [table] if rows else [])


def make_sections(
    rows: Sequence[Row], gaps: Sequence[Gap], compared: Sequence[Sequence[str]]
) -> list[Section]:
    by_study, gaps_by_study = group_by(rows, lambda row: row.study), group_by(gaps, lambda gap: gap.study)
    boards = {study: make_boards(same) for study, same in by_study.items()}
    for pair in compared:
        check_pair((board for same in boards.values() for board in same), pair)
    sections = []
    for study in sorted({*by_study, *gaps_by_study}):
        sections.append(crossing_section(study, by_study.get(study, [])))
        sections += [board_section(study, board, compared) for board in boards.get(study, [])]
        sections.append(gap_section(study, gaps_by_study.get(study, [])))
    return [section for section in sections if section.tables or section.charts]


def compare_leaders(sections: Sequence[Section], pairs: float) -> int:
    """Compare each board's two leaders, for `pairs` of jobs in all. Return how many boards go without."""
    left_out = 0
    for section in sections:
        if section.board and len(section.board.lines) > 1:
            one, other = section.board.ranked[:2]
            if (cost := sum(row.seeds for row in one.cells.values())) > pairs:
                left_out += 1
            elif table := paired_table(section.board, one.name, other.name):
                pairs -= cost
                section.details.insert(0, table)
    return left_out


def limit_charts(sections: Sequence[Section], panels: float) -> int:
    """Keep charts of `panels` in all, a study's or a kind's first ones first. Return how many go."""
    seen: Counter[object] = Counter()
    turns = []
    for section in sections:
        for chart in section.charts:
            study, kind = (section.study,), chart.title
            seen.update([study, kind, (study, kind)])
            turns.append(((seen[study, kind], min(seen[study], seen[kind])), chart))
    kept = set()
    for _, chart in sorted(turns, key=lambda turn: turn[0]):
        if chart.cost <= panels:
            panels -= chart.cost
            kept.add(id(chart))
    for section in sections:
        section.charts = [chart for chart in section.charts if id(chart) in kept]
    return len(turns) - len(kept)

"""The tables of one board."""

import math
import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from advsieve.evaluation.rates import Chance
from advsieve.reporting.report.table import Table, cell
from advsieve.results.boards import BUDGETS, DETECTION, EVASION, FALSE_POSITIVES, Board, Line, highest
from advsieve.results.comparing import differences, rivals, verdict
from advsieve.results.naming import settings_text
from advsieve.results.pooling import Row, group_by
from advsieve.results.text import (
    FAILED_CHECKS,
    LABELS,
    NOT_RUN,
    UNMEASURABLE,
    duration,
    number,
    win_rates,
    written,
)

TIMINGS = {"fit_seconds": "fit time", "scoring_seconds_an_image": "time per image"}
OF_AN_ATTACK = {
    "clean_accuracy": "clean accuracy",
    "attack_success_rate": "success",
    "error_rate_under_attack": "1 - accuracy",
    "mean_confidence": "confidence",
    "mean_l0": "L0",
    "mean_l2": "L2",
    "mean_linf": "L-infinity",
}
ENTROPIES = {
    f"{images}_entropy_{state}": f"{images}, {state}"
    for images in ("clean", "adversarial")
    for state in ("before", "after")
}
ADAPTIVE_NOTE = "Evasion is the share of attacked images that fool the target and are not flagged."
COST_NOTE = "The cost factor is how many times larger a change must be to pass a known detector as well."
RANK_NOTE = "Ranks are by evasion under the ensemble, and where that is equal by any cost factor."
WIDEST = 7


def highest_cell(line: Line, name: str) -> str:
    return cell(line.highest(name), name)


def seconds_cell(line: Line, name: str) -> str:
    timed = [seconds for row in line.rows if (seconds := row[name].value) is not None]
    return duration(statistics.median(timed)) if timed else "none"


def adaptive_cells(board: Board, line: Line) -> list[str]:
    if not (row := line.most_evaded):
        return [UNMEASURABLE if line.adaptive else NOT_RUN, ""]
    attack = f"{board.names.attack(row)}, {row[EVASION].total} images"
    # A low rate from a weak adaptive attack must not pass for robustness.
    plain = highest(list(line.cells.values()), EVASION)
    if plain and (plain[EVASION].low or 0) > (row[EVASION].high or 0):
        return [f"{cell(row, EVASION)}, less than {board.names.attack(plain)} achieves", attack]
    return [cell(row, EVASION), attack]


def checks_cell(row: Row) -> str:
    if (failed := row[FAILED_CHECKS].value) is None:
        return NOT_RUN
    return f"{math.ceil(failed)} failed" if failed else "passed"


def rank_header(board: Board) -> list[str]:
    return [f"adaptive: evasion at {board.ranked_budget}"] if board.adaptive_ranks else []


def rank_cells(board: Board, line: Line) -> list[str]:
    if line.name not in board.adaptive_ranks:
        return [NOT_RUN] if board.adaptive_ranks else []
    place, row = board.adaptive_ranks[line.name]
    warning = ", failed a check" if row[FAILED_CHECKS].value else ""
    return [f"rank {place}: {cell(row, EVASION)} of {row[EVASION].total}{warning}"]


def leaderboard(board: Board) -> Table:
    rows = []
    # The highest evasion mixes budgets and methods, so it is shown only if a detector has nothing else.
    has_unranked = any(line.adaptive and line.name not in board.adaptive_ranks for line in board.lines)
    for line in board.ranked:
        headline = [UNMEASURABLE if line.cells else NOT_RUN, "", ""]
        if line.worst_attack is not None:
            mean, measured, count = number(DETECTION, line.mean), len(line.rates), len(board.attacks)
            mean += f" over {measured} of {count}" if measured < count else ""
            headline = [cell(line.worst, DETECTION), line.worst_attack, mean]
        others = [highest_cell(line, FALSE_POSITIVES), *(seconds_cell(line, name) for name in TIMINGS)]
        most_evaded = adaptive_cells(board, line) if has_unranked else []
        rows.append([line.name, *headline, *rank_cells(board, line), *most_evaded, *others])
    adaptive = ["adaptive evasion, highest", "adaptive attack"] if has_unranked else []
    ranks = rank_header(board)
    header = ["detector", "detected, worst case", "worst attack", "detected, mean", *ranks, *adaptive]
    header += ["false positives, highest", *TIMINGS.values()]
    notes = [
        f"{board.sizes} The worst case and the mean are over attacks that did not know the detector.",
        "So are the highest false positives, which differ where the detector is fitted anew on each attack.",
        ADAPTIVE_NOTE if board.adaptive else "No attack here knew it.",
        *([RANK_NOTE] if ranks else []),
        *(f"Doubt: {doubt}" for doubt in board.doubts),
    ]
    return Table("Leaderboard", board.title, header, rows, " ".join(notes))


def judged_leaderboard(board: Board) -> Table:
    """Return the leaderboard with its verdict, which needs each job's scores, and with its best marked."""
    alike = [board.ranked.index(line) for line in (board.ranked[0], *rivals(board))]
    table = replace(leaderboard(board), verdict=verdict(board)).with_best([1, 3], alike)
    # A mean carries no mark of its own to say that it may be chance.
    sure = [any(row.chance == Chance.ABOVE for row in line.cells.values()) for line in board.ranked]
    return replace(table, best=frozenset(place for place in table.best if sure[place[0]]))


def paired_table(board: Board, one: str, other: str) -> Table | None:
    rows = []
    for each in differences(board, one, other):
        rates = cell(each.one, DETECTION), cell(each.other, DETECTION), written(DETECTION, each.rate)
        rows.append([each.attack, *rates, each.verdict, str(each.seeds)])
    header = ["attack", one, other, "difference", "the first is", "seeds paired"]
    note = "Both are tried on the same source images, and the interval includes both thresholds' noise."
    return Table("Paired difference in detection rate", board.title, header, rows, note) if rows else None


def by_attack(name: str, title: str, board: Board) -> Table | None:
    lines = [line for line in board.ranked if any(name in row.metrics for row in line.cells.values())]
    if not lines:
        return None
    rows = [[line.name, *(cell(line.cells.get(attack), name) for attack in board.attacks)] for line in lines]
    header, note = ["detector", *board.attacks], board.sizes
    if name == DETECTION and board.adaptive:
        header += rank_header(board) or ["adaptive: evasion, not detection"]
        for row, line in zip(rows, lines, strict=True):
            row += rank_cells(board, line) or adaptive_cells(board, line)[:1]
        note += f" {ADAPTIVE_NOTE}"
    table = Table(title, board.title, header, rows, note).with_best(range(1, 1 + len(board.attacks)))
    return table.transposed("attack") if len(board.attacks) > max(WIDEST, len(lines)) else table


def controls(board: Board) -> Table | None:
    flagged = [name for name in LABELS if name.endswith("_flag_rate")]
    names = [FALSE_POSITIVES, *(name for name in flagged if any(name in row.metrics for row in board.rows))]
    header = ["detector", "unchanged", *(LABELS[name].removeprefix("flagged ") for name in names[1:])]
    rows = [[line.name, *(highest_cell(line, name) for name in names)] for line in board.ranked]
    note = "The noise has the attack's size. Where a rate depends on the attack, the highest is shown."
    return Table("Harmless images flagged", board.title, header, rows, note)


def timings(board: Board) -> Table | None:
    rows = [[line.name, *(seconds_cell(line, name) for name in TIMINGS)] for line in board.ranked]
    note = "Medians over the attacks, as measured when each stage was first computed."
    return Table("Timings", board.title, ["detector", *TIMINGS.values()], rows, note)


def thresholds(board: Board) -> Table | None:
    """A detector that is fitted anew on each attack has no one threshold."""
    rows = [
        [line.name, cell(line.rows[0], "threshold"), cell(line.rows[0], FALSE_POSITIVES)]
        for line in board.lines
        if len({row["threshold"].value for row in line.rows}) == 1
    ]
    header = ["detector", "threshold", "false positives"]
    return Table("Thresholds", board.title, header, rows, board.sizes) if rows else None


def attacks(board: Board) -> Table | None:
    def name(row: Row) -> str:
        if row.is_set("detector.changes_target"):
            return f"{board.names.attack(row)}, target defended by {board.names.of(row, 'detector')}"
        return board.names.attack(row)

    ordered = sorted(board.plain, key=lambda row: board.attacks.index(board.names.attack(row)))
    rows = [
        [attack, *(cell(row, name) for name in OF_AN_ATTACK), str(row[DETECTION].total)]
        for attack, (row, *_) in group_by(ordered, name).items()
    ]
    header = ["attack", *OF_AN_ATTACK.values(), "successes"]
    note = f"{board.sizes} Confidence and distortion are means over the successes, on pixels in [0, 1]."
    return Table("Attacks", board.title, header, rows, note) if rows else None


def adaptive_ranking(board: Board) -> Table | None:
    if not (ranks := board.adaptive_ranks):
        return None
    costs = [name for name in BUDGETS if any(name in row.metrics for _, row in ranks.values())]
    shown = [EVASION, *costs, *(BUDGETS[name] for name in costs)]
    rows = [
        [str(place), line, *(cell(row, name) for name in shown), str(row[EVASION].total), checks_cell(row)]
        for line, (place, row) in ranks.items()
    ]
    header = ["rank", "detector", *(LABELS[name] for name in shown), "attacked", "checks"]
    notes = [RANK_NOTE, *([COST_NOTE] if costs else []), "Where intervals overlap, the order is not settled."]
    return Table(f"Hardest to evade at {board.ranked_budget}", board.title, header, rows, " ".join(notes), 2)


def wins_cell(row: Row) -> str:
    shares = {member: row[name].value or 0 for member, name in win_rates(row.metrics).items()}
    return ", ".join(f"{member} {shares[member]:.0%}" for member in sorted(shares, key=lambda m: -shares[m]))


def adaptive(board: Board) -> Table | None:
    names, shown = board.names, ["attack_success_rate", DETECTION, EVASION]
    further: dict[str, Callable[[Row], str]] = {}
    if any("robust_accuracy" in row.metrics for row in board.adaptive):
        shown.append("robust_accuracy")
        further = {"checks": checks_cell, "first to evade": wins_cell}
    rows = [
        [
            names.of(row, "detector"),
            names.fit(row),
            names.attack(row),
            *(cell(row, name) for name in shown),
            str(row[EVASION].total),
            *(write(row) for write in further.values()),
        ]
        for row in board.adaptive
    ]
    header = ["detector", "fitted on", "attack", *(LABELS[name] for name in shown), "attacked", *further]
    return (
        Table("Attacks that knew the detector", board.title, header, rows, ADAPTIVE_NOTE, 3) if rows else None
    )


def entropy(board: Board) -> Table | None:
    rows = [
        [line.name, attack, *(cell(row, name) for name in ENTROPIES)]
        for line in board.lines
        for attack in board.attacks
        if (row := line.cells.get(attack)) and ENTROPIES.keys() <= row.metrics.keys()
    ]
    header, title = (
        ["detector", "attack", *ENTROPIES.values()],
        "Mean entropy in bits, before and after reduction",
    )
    return Table(title, board.title, header, rows, board.sizes, 2) if rows else None


def settings(board: Board) -> Table | None:
    described = {
        (family, board.names.of(row, family)): settings_text(row, family)
        for family in ("dataset", "model", "attack", "detector")
        for row in board.rows
    }
    rows = [[*choice, text] for choice, text in described.items()]
    return Table("Settings", board.title, ["choice of", "name", "settings"], rows, labels=3)


TABLES: dict[str, Callable[[Board], Table | None]] = {
    "leaderboard": leaderboard,
    "detection": partial(by_attack, DETECTION, "Detection rate"),
    "adaptive_ranking": adaptive_ranking,
    "adaptive": adaptive,
    "attacks": attacks,
    "entropy": entropy,
    "auroc": partial(by_attack, "auroc", "AUROC"),
    "detection_at_1": partial(by_attack, "detection_rate_at_fpr_1", "Detection rate if calibrated to 1%"),
    "detection_at_5": partial(by_attack, "detection_rate_at_fpr_5", "Detection rate if calibrated to 5%"),
    "accuracy": partial(by_attack, "balanced_accuracy", "Balanced accuracy at probability 0.5"),
    "controls": controls,
    "thresholds": thresholds,
    "timings": timings,
    "settings": settings,
}

"""The tables of one board."""

import statistics
from collections.abc import Callable
from functools import partial

from advsieve.evaluation.rates import is_above_chance
from advsieve.reporting.report.boards import DETECTION, EVASION, Board, Line, highest
from advsieve.reporting.report.naming import settings_text
from advsieve.reporting.report.rows import Row, group_by
from advsieve.reporting.report.table import NOT_RUN, Table, cell, duration, number
from advsieve.reporting.terminal import LABELS, UNMEASURABLE

FALSE_POSITIVES = "false_positive_rate"
TIMINGS = {"fit_seconds": "fit time", "scoring_seconds_an_image": "time an image"}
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
AT_CHANCE = "* marks detection that is not above chance."
ADAPTIVE_NOTE = "Evasion is the share of attacked images that fool the target and are not flagged."
WIDEST = 7


def detection_cell(row: Row | None) -> str:
    is_chance = row is not None and is_above_chance(row[DETECTION], row[FALSE_POSITIVES]) is False
    return "* " * is_chance + cell(row, DETECTION)


def highest_cell(line: Line, name: str) -> str:
    return cell(highest(line.rows, name) or line.rows[0], name)


def seconds_cell(line: Line, name: str) -> str:
    timed = [seconds for row in line.rows if (seconds := row[name].value) is not None]
    return duration(statistics.median(timed)) if timed else "none"


def adaptive_cells(board: Board, line: Line) -> list[str]:
    if not board.adaptive:
        return []
    if not (row := highest(line.adaptive, EVASION)):
        return [UNMEASURABLE if line.adaptive else NOT_RUN, ""]
    attack = f"{board.names.attack(row)}, {row[EVASION].total} images"
    # A low figure from a weak adaptive attack must not pass for robustness.
    plain = highest(list(line.cells.values()), EVASION)
    if plain and (plain[EVASION].low or 0) > (row[EVASION].high or 0):
        return [f"{cell(row, EVASION)}, less than {board.names.attack(plain)} achieves", attack]
    return [cell(row, EVASION), attack]


def leaderboard(board: Board) -> Table | None:
    rows = []
    for line in board.ranked:
        worst, mean, count = line.worst_attack, line.mean, len(board.attacks)
        headline = [UNMEASURABLE if line.cells else NOT_RUN, "", ""]
        if worst is not None and mean is not None:
            partly = f" over {len(line.rates)} of {count}" * (len(line.rates) < count)
            headline = [detection_cell(line.cells[worst]), worst, number(DETECTION, mean) + partly]
        timings = [seconds_cell(line, name) for name in TIMINGS]
        rows.append(
            [
                line.name,
                *headline,
                *adaptive_cells(board, line),
                highest_cell(line, FALSE_POSITIVES),
                *timings,
            ]
        )
    adaptive = ["adaptive evasion, highest", "adaptive attack"] * bool(board.adaptive)
    header = [
        "detector",
        "detected, worst case",
        "worst attack",
        "detected, mean",
        *adaptive,
        "false positives",
    ]
    note = f"{board.sizes} The worst case and the mean are over attacks that did not know the detector."
    note += f" {ADAPTIVE_NOTE}" if adaptive else " No attack here knew it."
    return Table("Leaderboard", board.title, [*header, *TIMINGS.values()], rows, f"{note} {AT_CHANCE}")


def by_attack(name: str, title: str, board: Board) -> Table | None:
    lines = [line for line in board.ranked if any(name in row.figures for row in line.cells.values())]
    if not lines:
        return None
    write = detection_cell if name == DETECTION else partial(cell, name=name)
    rows = [[line.name, *(write(line.cells.get(attack)) for attack in board.attacks)] for line in lines]
    header, note = ["detector", *board.attacks], f"{board.sizes} {AT_CHANCE * (name == DETECTION)}"
    if name == DETECTION and board.adaptive:
        header.append("adaptive: evasion, not detection")
        rows = [[*row, adaptive_cells(board, line)[0]] for row, line in zip(rows, lines, strict=True)]
        note += f" {ADAPTIVE_NOTE}"
    table = Table(title, board.title, header, rows, note)
    return table.transposed("attack") if len(board.attacks) > max(WIDEST, len(lines)) else table


def controls(board: Board) -> Table | None:
    flagged = [name for name in LABELS if name.endswith("_flag_rate")]
    names = [FALSE_POSITIVES, *(name for name in flagged if any(name in row.figures for row in board.rows))]
    header = ["detector", "unchanged", *(LABELS[name].removeprefix("flagged ") for name in names[1:])]
    rows = [[line.name, *(highest_cell(line, name) for name in names)] for line in board.ranked]
    note = "The noise has the attack's size. Where a figure depends on the attack, the highest is shown."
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
        defended = f", target defended by {board.names.of(row, 'detector')}"
        return board.names.attack(row) + defended * row.is_set("detector.changes_target")

    ordered = sorted(board.plain, key=lambda row: board.attacks.index(board.names.attack(row)))
    rows = [
        [attack, *(cell(row, name) for name in OF_AN_ATTACK), str(row[DETECTION].total)]
        for attack, (row, *_) in group_by(ordered, name).items()
    ]
    header = ["attack", *OF_AN_ATTACK.values(), "successes"]
    note = f"{board.sizes} Confidence and distortion are means over the successes, on pixels in [0, 1]."
    return Table("Attacks", board.title, header, rows, note) if rows else None


def adaptive(board: Board) -> Table | None:
    names, shown = board.names, ("attack_success_rate", DETECTION, EVASION)
    rows = [
        [
            names.of(row, "detector"),
            names.fit(row),
            names.attack(row),
            *(cell(row, name) for name in shown),
            str(row[EVASION].total),
        ]
        for row in board.adaptive
    ]
    header = ["detector", "fitted on", "attack", *(LABELS[name] for name in shown), "attacked"]
    return (
        Table("Attacks that knew the detector", board.title, header, rows, ADAPTIVE_NOTE, 3) if rows else None
    )


def entropy(board: Board) -> Table | None:
    rows = [
        [line.name, attack, *(cell(row, name) for name in ENTROPIES)]
        for line in board.lines
        for attack in board.attacks
        if (row := line.cells.get(attack)) and ENTROPIES.keys() <= row.figures.keys()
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

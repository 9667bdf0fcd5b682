"""Detectors compared image by image: any two on each attack, and a board's first with the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from advsieve.errors import require
from advsieve.evaluation.paired import Resampled, Resampling, paired_difference
from advsieve.evaluation.rates import Chance, Rate
from advsieve.results.boards import DETECTION, FALSE_POSITIVES, SIZE, Board, Line
from advsieve.results.pooling import Row
from advsieve.results.settings import setting_number
from advsieve.results.text import listed, number

LEVEL = 0.05
CHANCE_REMARKS = {Chance.AT: " (at chance)", Chance.UNKNOWN: " (not shown to be above chance)"}


@dataclass(frozen=True)
class Difference:
    """`rate` is the detection rate of `one` less that of `other`, over the `seeds` that both ran."""

    attack: str
    one: Row
    other: Row
    rate: Rate
    seeds: int

    @property
    def verdict(self) -> str:
        if self.rate.low is None or self.rate.high is None:
            return ""
        return "higher" if self.rate.low > 0 else "lower" if self.rate.high < 0 else "no clear difference"


def difference(attack: str, one: Row, other: Row) -> Difference:
    by_seed = {record.seed: record for record in other.records}
    pairs = [
        (record.scores(), by_seed[record.seed].scores()) for record in one.records if record.seed in by_seed
    ]
    rate = paired_difference(pairs, setting_number(one.settings["fpr"]) or 0)
    return Difference(attack, one, other, rate, len(pairs))


def differences(board: Board, one: str, other: str) -> list[Difference]:
    """Compare two detectors, by their names on `board`, on each attack that both met unknown to it."""
    cells = {line.name: line.cells for line in board.lines}
    first, second = cells.get(one, {}), cells.get(other, {})
    return [difference(a, first[a], second[a]) for a in board.attacks if a in first and a in second]


def rivals(board: Board) -> list[Line]:
    """Return the detectors after the first that met the same attacks, so that their worst cases compare."""
    first, *others = board.ranked
    return [line for line in others if line.rates and line.cells.keys() == first.cells.keys()]


def unbeaten(board: Board) -> list[Line]:
    """Return the rivals whose worst case is not shown to be below that of the first detector.

    The lowest of several noisy rates is biased, so the two minima are not compared. The first must beat
    the rival's worst rate on every attack. The data chose the first, the rival and the rival's worst attack,
    so Bonferroni's correction counts every such choice that they could have made.
    """
    first, others = board.ranked[0], rivals(board)
    tail = LEVEL / ((len(others) + 1) * len(others) * len(first.cells))
    hardest_first = [first.cells[attack] for attack in sorted(first.rates, key=first.rates.__getitem__)]
    settings = hardest_first[0].settings
    resampling = Resampling(int(settings[SIZE]), setting_number(settings["fpr"]) or 0)

    @cache
    def rate(row: Row, side: int) -> Resampled:
        seeds = [record.scores() for record in row.records]
        return resampling.rate([scores for scores in seeds if scores.success.any()], side)

    def is_beaten(line: Line) -> bool:
        if not line.worst or min(line.rates.values()) >= min(first.rates.values()):
            return False
        return all(rate(row, 0).exceeds(rate(line.worst, 1), tail) for row in hardest_first)

    return [line for line in others if not is_beaten(line)]


def verdict(board: Board) -> str:
    """Return one sentence: who leads or ties, the first's worst attack and false alarms, and the test."""
    first = board.ranked[0]
    if not (worst := first.worst):
        return "No detector is ranked by its worst case: no attack that did not know the detector has worked."
    chance = CHANCE_REMARKS.get(worst.chance or Chance.ABOVE, "")
    which = "its worst attack" if len(first.rates) > 1 else "the one attack measured"
    # A detector that is fitted anew on each attack may have its most false alarms on another.
    most = first.highest(FALSE_POSITIVES)[FALSE_POSITIVES].value
    alarms = ("" if most == worst[FALSE_POSITIVES].value else "up to ") + number(FALSE_POSITIVES, most)
    detects = (
        f"detects {number(DETECTION, worst[DETECTION].value)}{chance} of {which}, "
        f"{first.worst_attack}, at {alarms} false alarms"
    )
    if not (others := rivals(board)):
        return f"{first.name} {detects}; no other detector met the same attacks."
    comparisons = (len(others) + 1) * len(others) // 2 * len(first.cells)
    test = f"{LEVEL:.0%} level" + (f", corrected for {comparisons} comparisons" if comparisons > 1 else "")
    if tied := [line.name for line in unbeaten(board)]:
        over = listed(tied) if len(tied) < 3 else "them"
        return (
            f"{listed([first.name, *tied])} are tied: {first.name} ranks first and {detects}, "
            f"but its lead over {over} is not significant ({test})."
        )
    names = [line.name for line in others]
    over = listed(names) if len(names) < 3 else f"all {len(names)} that met the same attacks"
    return f"{first.name} leads: it {detects}, and its lead over {over} is significant ({test})."


def check_pair(boards: Iterable[Board], pair: Sequence[str]) -> None:
    names = [{line.name for line in board.lines} for board in boards]
    known = "; ".join(sorted(set().union(*names)))
    require(
        any(each >= set(pair) for each in names),
        f"No leaderboard has both {' and '.join(pair)}. Choose from: {known}.",
    )

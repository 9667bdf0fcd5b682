"""Two detectors compared image by image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from advsieve.errors import require
from advsieve.evaluation.paired import paired_difference
from advsieve.evaluation.rates import Rate
from advsieve.results.boards import Board
from advsieve.results.pooling import Row
from advsieve.results.settings import setting_number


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
    rivals = {record.seed: record for record in other.records}
    pairs = [
        (record.scores(), rivals[record.seed].scores()) for record in one.records if record.seed in rivals
    ]
    rate = paired_difference(pairs, setting_number(one.settings["fpr"]) or 0)
    return Difference(attack, one, other, rate, len(pairs))


def differences(board: Board, one: str, other: str) -> list[Difference]:
    """Compare two detectors, by their names on `board`, on each attack that both met unknown to it."""
    cells = {line.name: line.cells for line in board.lines}
    first, second = cells.get(one, {}), cells.get(other, {})
    return [difference(a, first[a], second[a]) for a in board.attacks if a in first and a in second]


def check_pair(boards: Iterable[Board], pair: Sequence[str]) -> None:
    names = [{line.name for line in board.lines} for board in boards]
    known = "; ".join(sorted(set().union(*names)))
    require(
        any(each >= set(pair) for each in names),
        f"No leaderboard has both {' and '.join(pair)}. Choose from: {known}.",
    )

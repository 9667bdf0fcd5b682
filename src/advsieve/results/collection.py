"""Several jobs' results, for a script or a notebook. pandas and Matplotlib are imported on first use."""

import html
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, overload

from advsieve.errors import require
from advsieve.evaluation.curves import roc
from advsieve.results.boards import BUDGETS, DETECTION, EVASION, FALSE_POSITIVES, Board, make_boards
from advsieve.results.comparing import check_pair, differences
from advsieve.results.naming import Names, protocol_differences
from advsieve.results.pooling import Row, pool_records, pool_seeds
from advsieve.results.result import HEADLINE, Result
from advsieve.results.text import LABELS, written

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_PANELS = 12
ADAPTIVE = (EVASION, "robust_accuracy", *BUDGETS.values(), *BUDGETS)


def adaptive_standing(board: Board, detector: str) -> dict[str, object]:
    """Return the place of `detector` against an attacker who knows it, and the metrics that decide it."""
    if detector not in board.adaptive_ranks:
        return {}
    place, row = board.adaptive_ranks[detector]
    return {
        "adaptive_rank": place,
        "adaptive_budget": board.ranked_budget,
        "adaptive_evasion_rate": row[EVASION].value,
    } | {name: row[name].value for name in BUDGETS if name in row.metrics}


def frame(rows: list[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows)


class Results(Sequence[Result]):
    """A sequence of results that shows as a table.

    Args:
        results: From `advsieve.evaluate`, or from `Result.load`.
    """

    def __init__(self, results: Iterable[Result]) -> None:
        self.results = list(results)

    def __len__(self) -> int:
        return len(self.results)

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> "Results": ...
    def __getitem__(self, index: int | slice) -> "Result | Results":
        return Results(self.results[index]) if isinstance(index, slice) else self.results[index]

    @property
    def doubts(self) -> list[str]:
        """The reasons to distrust any of the results, each once."""
        own = [doubt for result in self for doubt in result.doubts]
        return list(dict.fromkeys([*own, *(doubt for board in self.boards() for doubt in board.doubts)]))

    def named(self) -> list[tuple[Result, Row, Names]]:
        rows = [pool_seeds([result.record()]) for result in self]
        names = Names(rows)
        return [(result, row, names) for result, row in zip(self, rows, strict=True)]

    def boards(self) -> list[Board]:
        return make_boards(pool_records(result.record() for result in self))

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each job, with the headline metrics under their names in `result.json`.

        Attacks or detectors that share a name are followed by the settings in which they differ.
        """
        return frame(
            [
                {"attack": names.of(row, "attack", False), "detector": names.of(row, "detector")}
                | {name: getattr(result, name) for name in (*HEADLINE, "threshold", "above_chance", "chance")}
                | {name: result.conditions.get(name) for name in ("eps", "attack_method", "fpr", "seed")}
                | {name: result.rates[name].value for name in ADAPTIVE if name in result.rates}
                | {"doubts": " ".join(result.doubts)}
                for result, row, names in self.named()
            ]
        )

    def leaderboard(self) -> "pd.DataFrame":
        """Return the detectors of each protocol, best first by their worst case, with seeds pooled."""
        return frame(
            [
                {
                    "detector": line.name,
                    "worst_detection_rate": line.worst and line.worst[DETECTION].value,
                    "worst_attack": line.worst_attack,
                    "chance": line.worst and line.worst.chance,
                    "mean_detection_rate": line.mean,
                    "highest_false_positive_rate": line.highest(FALSE_POSITIVES)[FALSE_POSITIVES].value,
                    "highest_adaptive_evasion_rate": line.most_evaded and line.most_evaded[EVASION].value,
                    **adaptive_standing(board, line.name),
                    "protocol": board.title,
                    "doubts": " ".join(board.doubts),
                }
                for board in self.boards()
                for line in board.ranked
            ]
        )

    def compare(self, one: str, other: str) -> "pd.DataFrame":
        """Return, for each attack, the detection rate of `one` less that of `other` on the same images.

        Args:
            one, other: Two detectors, by their names in `leaderboard()`. `low` and `high` bound the
                difference with 95% confidence, and `verdict` says how `one` stands.
        """
        boards = self.boards()
        check_pair(boards, (one, other))
        return frame(
            [
                {"attack": each.attack, one: each.one[DETECTION].value, other: each.other[DETECTION].value}
                | {"difference": each.rate.value, "low": each.rate.low, "high": each.rate.high}
                | {"verdict": each.verdict, "seeds": each.seeds, "protocol": board.title}
                for board in boards
                for each in differences(board, one, other)
            ]
        )

    def plot_roc(self) -> "Figure":
        """Return a Matplotlib figure with a panel for each attack and protocol, and in it a curve a job.

        Where those would be more than twelve panels, the attacks of one protocol share theirs.
        """
        from advsieve.results.drawing import roc_panels

        named = self.named()
        protocols = protocol_differences([row for _, row, _ in named], ["fpr"])
        titles = [[names.attack(row), *own] for (_, row, names), own in zip(named, protocols, strict=True)]
        if len(set(map(tuple, titles))) > MOST_PANELS:
            titles = [["every attack", *own] for own in protocols]
        panels: dict[str, list[tuple[str, Any]]] = {}
        for (_, row, names), title in zip(named, titles, strict=True):
            scores = row.records[0].scores()
            if scores.success.any():
                curve = roc(scores.clean, scores.adversarial)
                panels.setdefault(", ".join(title), []).append((names.detector(row), curve))
        require(panels, "No attack worked, so there is no ROC curve. Try a stronger attack.")
        return roc_panels(panels, max(result.samples[result.conditions["report_on"]] for result in self))

    def texts(self) -> "pd.DataFrame":
        return frame(
            [
                {"attack": names.attack(row), "detector": names.detector(row)}
                | {LABELS[name]: written(name, row[name]) for name in HEADLINE[1:]}
                | {"detection is": row.chance or ""}
                for _, row, names in self.named()
            ]
        )

    def notes(self) -> list[str]:
        protocols = [f"{board.title}: {board.sizes}" for board in self.boards()]
        return [*protocols, "Brackets hold 95% intervals.", *(f"Doubt: {doubt}" for doubt in self.doubts)]

    def __repr__(self) -> str:
        return "\n".join([self.texts().to_string(index=False), *self.notes()]) if self else "No results."

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes())
        return f"{self.texts().to_html(index=False, escape=True)}{notes}"

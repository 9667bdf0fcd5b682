"""A board holds the rows of one study under one protocol: detectors down, attacks across."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from advsieve.results.naming import Names, natural, protocol_titles
from advsieve.results.pooling import FIT, PROTOCOL, Row, group_by
from advsieve.results.settings import METHOD, NORM, setting_number

DETECTION, FALSE_POSITIVES, EVASION = "detection_rate", "false_positive_rate", "evasion_rate"
MAIN_RATES = (DETECTION, FALSE_POSITIVES)
SIZE = "samples.evaluation"
BUDGETS = {"evasion_cost_l2": "evasion_budget_l2", "evasion_cost_linf": "evasion_budget_linf"}
"""Each cost factor, and its median budget."""


@dataclass
class Line:
    """One detector. `cells` are by attack, and hold only attacks that did not know it."""

    name: str
    cells: dict[str, Row]
    adaptive: list[Row] = field(default_factory=list)

    @property
    def rows(self) -> list[Row]:
        return list(self.cells.values()) or self.adaptive

    @property
    def rates(self) -> dict[str, float]:
        rates = {attack: row[DETECTION].value for attack, row in self.cells.items()}
        return {attack: rate for attack, rate in rates.items() if rate is not None}

    @property
    def worst_attack(self) -> str | None:
        return min(self.rates, key=self.rates.__getitem__, default=None)

    @property
    def worst(self) -> Row | None:
        return None if self.worst_attack is None else self.cells[self.worst_attack]

    @property
    def most_evaded(self) -> Row | None:
        return highest(self.adaptive, EVASION)

    def highest(self, name: str) -> Row:
        """Return the row in which the metric `name` is highest, or any if it was never measured."""
        return highest(self.rows, name) or self.rows[0]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.rates.values()) if self.rates else None

    def standing(self) -> tuple[float, ...]:
        """A detector that met fewer attacks has had fewer chances to fail, so it ranks below."""
        return not self.rates, -len(self.cells), -min(self.rates.values(), default=-1), -(self.mean or 0)


def highest(rows: Sequence[Row], name: str) -> Row | None:
    measured = [row for row in rows if row[name].value is not None]
    return max(measured, key=lambda row: row[name].value or 0, default=None)


def budget_of(row: Row) -> str:
    """Return what an adaptive attack was allowed, as in `1/255` or `0.5 in L2`."""
    settings = row.settings
    norm = " in L2" if settings.get(NORM) == "l2" else ""
    source = "" if settings["source_model"] == settings["model"] else f" from {settings['source_model']}"
    return f"{settings.get('attack.eps')}{norm}{source}"


def resistance(row: Row) -> tuple[float, float]:
    """Return a key that sorts the least evaded first, and of equals the one with the higher cost factor."""
    return row[EVASION].value or 0, -next((cost for name in BUDGETS if (cost := row[name].value)), 1)


def detector_lines(rows: Sequence[Row], names: Names) -> list[Line]:
    """Return one detector's lines: fitted on each attack that it meets, and fitted on one for all."""
    plain = [row for row in rows if not row.is_adaptive]
    fixed = {row.identity(*FIT): names.detector(row) for row in plain if row.is_fitted_elsewhere}
    lines = {
        fit: Line(name, {names.attack(row): row for row in plain if row.identity(*FIT) == fit})
        for fit, name in fixed.items()
    }
    own = Line(
        names.of(rows[0], "detector"), {names.attack(r): r for r in plain if not r.is_fitted_elsewhere}
    )
    own_fits = {row.identity(*FIT) for row in own.cells.values()}
    for row in (row for row in rows if row.is_adaptive):
        fit = row.identity(*FIT)
        if fit in lines:
            lines[fit].adaptive.append(row)
        if fit in own_fits or fit not in lines:
            own.adaptive.append(row)
    adds_nothing = own_fits <= set(lines) and all(row.identity(*FIT) in lines for row in own.adaptive)
    return [*([] if adds_nothing else [own]), *lines.values()]


class Board:
    def __init__(self, title: str, rows: Sequence[Row]) -> None:
        self.title, self.rows, self.names = title, rows, Names(rows)
        self.plain = [row for row in rows if not row.is_adaptive]
        self.adaptive = [row for row in rows if row.is_adaptive]
        self.attacks = attack_order(self.plain, self.names)
        by_detector = group_by(rows, lambda row: row.identity("detector")).values()
        lines = [line for same in by_detector for line in detector_lines(same, self.names)]
        self.lines = sorted(lines, key=lambda line: natural(line.name))
        self.ranked = sorted(self.lines, key=Line.standing)

    @property
    def doubts(self) -> list[str]:
        own = [doubt for row in self.rows for doubt in row.doubts]
        return list(dict.fromkeys([*own, *self.falling_evasion()]))

    def falling_evasion(self) -> Iterator[str]:
        """Yield a doubt wherever an adaptive attack evades less on the same images with a larger budget."""
        budgeted = [row for row in self.adaptive if setting_number(row.settings.get("attack.eps", ""))]
        curves = group_by(
            budgeted, lambda row: (row.seeds, row.identity(without=["attack.eps", "effective_eps"]))
        )
        for curve in curves.values():
            curve.sort(key=lambda row: setting_number(row.settings["attack.eps"]) or 0)
            for smaller, larger in pairwise(curve):
                before, after = smaller[EVASION].value or 0, larger[EVASION].value or 0
                if after < before:
                    yield (
                        f"The result of {self.names.detector(larger)} against {self.names.attack(larger)} "
                        f"flatters the detector: evasion falls to {after:.1%}, from {before:.1%} at "
                        f"{smaller.settings['attack.eps']}."
                    )

    @cached_property
    def adaptive_ranks(self) -> dict[str, tuple[int, Row]]:
        """Each line's place and row against the ensemble, by its name, the hardest to evade first.

        All met one budget: that which most of them met, and of those the smallest, as large ones leave only
        ties. A single method can flatter a detector, so its rows are never ranked.
        """
        by_budget: dict[str, dict[str, Row]] = {}
        for line in self.ranked:
            rows = [row for row in line.adaptive if row.settings.get(METHOD) == "ensemble"]
            # The last at a budget stays: that with the most images, and of those the most evaded.
            for row in sorted(rows, key=lambda row: (row[EVASION].total, resistance(row))):
                if row[EVASION].value is not None:
                    by_budget.setdefault(budget_of(row), {})[line.name] = row
        chosen = max((by_budget[each] for each in sorted(by_budget, key=natural)), key=len, default={})
        keys = {name: resistance(row) for name, row in chosen.items()}
        return {
            name: (1 + sum(other < keys[name] for other in keys.values()), chosen[name])
            for name in sorted(keys, key=keys.__getitem__)
        }

    @property
    def ranked_budget(self) -> str | None:
        """The budget of `adaptive_ranks`, if any detector met the ensemble."""
        return next((budget_of(row) for _, row in self.adaptive_ranks.values()), None)

    @property
    def sizes(self) -> str:
        row = (self.plain or self.adaptive)[0]
        settings, seeds = row.settings, sorted({row.seeds for row in self.rows})
        count = f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else seeds[0]
        noun = "seed" if seeds == [1] else "seeds"
        return (
            f"{int(settings[SIZE]):,} {settings['report_on']} images, a threshold from "
            f"{int(settings['samples.calibration']):,} other clean images, "
            f"{count} {noun}."
        )


def attack_order(rows: Sequence[Row], names: Names) -> list[str]:
    """Return the attacks in the order in which they were run, each with its budgets rising."""
    by_name = group_by(rows, lambda row: row.settings["attack"]).values()
    return [name for same in by_name for name in sorted(set(map(names.attack, same)), key=natural)]


def make_boards(rows: Sequence[Row]) -> list[Board]:
    """An adaptive attack is costly, so one that took fewer of the same images stays with the rest."""
    groups = group_by((row for row in rows if not row.is_adaptive), lambda row: row.identity(*PROTOCOL))
    by_size = sorted(groups.items(), key=lambda group: int(group[1][0].settings[SIZE]))
    largest = {same[0].identity(*PROTOCOL, without=[SIZE]): protocol for protocol, same in by_size}
    for row in (row for row in rows if row.is_adaptive):
        own = row.identity(*PROTOCOL)
        home = own if own in groups else largest.get(row.identity(*PROTOCOL, without=[SIZE]), own)
        groups.setdefault(home, []).append(row)
    titles = protocol_titles([same[0] for same in groups.values()])
    return [Board(title, same) for title, same in zip(titles, groups.values(), strict=True)]

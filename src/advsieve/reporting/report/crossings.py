"""What spans several boards: false-positive rates, kinds of file, float beside 8-bit pixels, and transfer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from advsieve.reporting.report.table import Table, cell
from advsieve.results.boards import DETECTION, FALSE_POSITIVES, SIZE, attack_order, highest
from advsieve.results.naming import Names, asked_rate, natural, protocol_titles
from advsieve.results.pooling import PROTOCOL, Row, group_by
from advsieve.results.settings import is_same

BUDGET = ("attack.eps", "effective_eps", "fit_attack.eps")

Matrix = dict[tuple[str, str], Row]


def spans(rows: Sequence[Row], without: Sequence[str]) -> Iterator[tuple[str, list[Row]]]:
    """Group the attacks that did not know the detector by their protocol, less the keys in `without`."""
    plain = (row for row in rows if not row.is_adaptive)
    groups = list(group_by(plain, lambda row: row.identity(*PROTOCOL, without=without)).values())
    return zip(protocol_titles([same[0] for same in groups], without), groups, strict=True)


def upload_tables(rows: Sequence[Row]) -> Iterator[Table]:
    """Yield each attack in each kind of file that it was saved as, where any was saved as an upload."""
    for title, span in spans(rows, ["upload"]):
        if not any("upload" in row.settings for row in span):
            continue
        names, lines = Names(span), []
        order = attack_order(span, names)
        for row in sorted(span, key=lambda row: (order.index(names.attack(row)), row.identity("upload"))):
            labels = [names.attack(row), row.settings.get("upload", "PNG at input size"), names.detector(row)]
            rates = cell(row, "attack_success_rate"), cell(row, DETECTION), cell(row, FALSE_POSITIVES)
            lines.append([*labels, *rates, str(row[DETECTION].total)])
        header = ["attack", "saved as", "detector", "still works", "detected", "false positives", "attacks"]
        note = "Each kind of file has its own threshold. Detection is of the attacks that still work."
        yield Table("Uploads", title, header, lines, note, 3)


def pixel_tables(rows: Sequence[Row]) -> Iterator[Table]:
    for title, span in spans(rows, ["pixels"]):
        names, lines = Names(span), []
        floats = [row for row in span if row.settings["pixels"] == "float"]
        counterparts = group_by(floats, lambda row: row.identity(without=["pixels", *BUDGET]))
        order = attack_order(span, names)
        for row in sorted(
            span, key=lambda row: (natural(names.detector(row)), order.index(names.attack(row)))
        ):
            candidates = counterparts.get(row.identity(without=["pixels", *BUDGET]), [])
            same, matched = (with_budget(candidates, row, key) for key in BUDGET[:2])
            if row.settings["pixels"] == "float" or not (same or matched):
                continue
            cells = [cell(same, "attack_success_rate"), cell(same, DETECTION), cell(matched, DETECTION)]
            cells += [cell(row, "attack_success_rate"), cell(row, DETECTION)]
            lines.append([names.detector(row), names.attack(row), *cells])
        header = [
            "detector",
            "attack",
            "success, float",
            "detected, float",
            "detected, float at matched budget",
        ]
        note = "A matched budget is the whole grey levels that the 8-bit attack can use."
        if lines:
            header += ["success, 8-bit", "detected, 8-bit"]
            yield Table("Float beside 8-bit pixels", title, header, lines, note, 2)


def with_budget(candidates: Sequence[Row], row: Row, key: str) -> Row | None:
    """Return the candidate that agrees with `row` in `key`, and in the budget of any other fit attack."""
    keys = [key, "fit_attack.eps"] if row.is_set("fit_attack_differs") else [key]
    agreeing = (
        other
        for other in candidates
        if all(is_same(other.settings.get(each, ""), row.settings.get(each, "")) for each in keys)
    )
    return next(agreeing, None)


@dataclass(frozen=True)
class Transfer:
    """Detection rates by two settings, whose names are `axes`, with a matrix for each value of the others."""

    title: str
    scope: str
    axes: tuple[str, str]
    matrices: dict[str, Matrix]

    def frames(self, shown: Callable[[Row | None], object]) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield each matrix by its name, with what is `shown` of each row."""
        for facet, cells in self.matrices.items():
            rows, columns = (sorted(set(labels), key=natural) for labels in zip(*cells, strict=True))
            frame = pd.DataFrame([[shown(cells.get((r, c))) for c in columns] for r in rows], rows, columns)
            yield facet, frame.rename_axis(index=self.axes[0], columns=self.axes[1])

    def tables(self) -> Iterator[Table]:
        for facet, frame in self.frames(partial(cell, name=DETECTION)):
            header, note = [self.axes[0], *frame], f"Columns are the {self.axes[1]}."
            yield Table(self.title, f"{self.scope}, {facet}", header, list(frame.itertuples(name=None)), note)


def fpr_grids(rows: Sequence[Row]) -> Iterator[tuple[Table, Transfer]]:
    """Yield detectors down and false-positive rates across, where several rates were asked for."""
    for scope, span in spans(rows, ["fpr"]):
        names, rates = Names(span), sorted(set(map(asked_rate, span)), key=natural)
        if len(rates) < 2:
            continue
        by_attack = group_by(span, names.attack)
        found = {
            attack: {(names.detector(row), asked_rate(row)): row for row in by_attack[attack]}
            for attack in attack_order(span, names)
        }
        title = "Detection rate by false-positive rate"
        grid = Transfer(title, scope, ("detector", "false-positive rate asked for"), found)
        lines = [
            [attack, detector, *(cell(cells.get((detector, rate)), DETECTION) for rate in rates)]
            for attack, cells in found.items()
            for detector in sorted({name for name, _ in cells}, key=natural)
        ]
        by_detector = group_by(span, names.detector)
        for detector in sorted(by_detector, key=natural):
            by_rate = group_by(by_detector[detector], asked_rate)
            clean = (cell(highest(by_rate.get(rate, []), FALSE_POSITIVES), FALSE_POSITIVES) for rate in rates)
            lines.append(["clean images", detector, *clean])
        note = (
            "Each column has its own thresholds. The lines for clean images are the false positives measured."
        )
        yield Table(title, scope, ["attack", "detector", *(f"at {r}" for r in rates)], lines, note, 2), grid


def crosses(row: Row) -> bool:
    return row.is_fitted_elsewhere or row.settings["source_model"] != row.settings["model"]


def matrices(rows: Sequence[Row], place: Sequence[Callable[[Row], str]]) -> dict[str, Matrix]:
    """`place` gives a row's facet, and its labels down and across. A diagonal alone shows no transfer."""
    facet, down, across = place
    by_size = sorted(rows, key=lambda row: int(row.settings[SIZE]))  # The larger of two samples is shown.
    facets = group_by(by_size, facet)
    found = {name: {(down(r), across(r)): r for r in facets[name]} for name in sorted(facets, key=natural)}
    return {name: each for name, each in found.items() if len(each) > 1 and any(map(crosses, each.values()))}


def transfers(rows: Sequence[Row]) -> Iterator[Transfer]:
    for title, span in spans(rows, ["model", SIZE]):
        names = Names(span)
        model, fit_model, source, attack, fit_attack = (
            partial(names.of, family=family)
            for family in ("model", "fit_model", "source_model", "attack", "fit_attack")
        )
        for detector, same in group_by(span, partial(names.of, family="detector")).items():
            fitted = [
                r
                for r in same
                if "fit_attack" in r.settings and r.settings["source_model"] == r.settings["model"]
            ]
            on_own_model = [row for row in fitted if row.settings["fit_model"] == row.settings["model"]]
            on_own_attack = [row for row in fitted if not row.is_set("fit_attack_differs")]
            on_own = [row for row in same if not row.is_fitted_elsewhere]
            for kind, axes, chosen, place in (
                ("attacks", ("fitted on", "attack met"), on_own_model, (model, fit_attack, names.attack)),
                ("models", ("fitted against", "model attacked"), on_own_attack, (attack, fit_model, model)),
                ("source models", ("crafted on", "model attacked"), on_own, (attack, source, model)),
            ):
                if found := matrices(chosen, place):
                    yield Transfer(f"Detection rate across {kind}", f"{title}, {detector}", axes, found)

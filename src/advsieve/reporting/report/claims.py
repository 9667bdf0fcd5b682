"""The papers' claims, each set beside our measurement with a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml
from pydantic import BaseModel, ConfigDict, model_validator

from advsieve.arguments import validate
from advsieve.errors import InputError, first_line, require
from advsieve.reporting.report.leaderboard import OF_AN_ATTACK
from advsieve.reporting.report.table import markdown_lines, markdown_text
from advsieve.results.naming import PIXELS, Names
from advsieve.results.pooling import FIT, Estimate, Row
from advsieve.results.settings import matches, read_selection
from advsieve.results.text import number, written

CLAIMS = "claims.yaml"
HEADER = ("Claim", "Paper", "Ours", "Images", "Measured on", "Verdict", "Command")
REPRODUCED, NOT_REPRODUCED = "reproduced", "not reproduced"
INCONCLUSIVE, NO_INTERVAL = "inconclusive", "inconclusive: measured without an interval"
ROUNDING = 1e-9
NOT_RUN = "not run at this scale"
COMES_WITH = {
    "attack": ("fit_attack", "effective_eps"),
    "detector": (*FIT, "fit_attack_differs", "fitted_elsewhere"),
}


class Claim(BaseModel):
    """It holds if the interval of the metric `figure` lies in the range for every row that `select` finds.

    With `minus`, the metric is a difference: from the same row with those settings changed.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    study: str
    claim: str
    select: str
    figure: str = "detection_rate"
    minus: str = ""
    at_least: float | None = None
    at_most: float | None = None
    about: float | None = None
    within: float = 0.0
    exact: bool = False
    """The metric is a function of the very images that the paper used, so it has no sampling error."""
    paper: str = ""
    """The paper's own number or words, where the range does not say them."""
    options: str = ""
    """What the command needs beyond the study's name."""
    why: str = ""
    """Shown only if the claim is not reproduced."""

    @model_validator(mode="after")
    def check_range(self) -> Self:
        given = [bound for bound in (self.at_least, self.at_most, self.about) if bound is not None]
        require(len(given) == 1, "give one of at_least, at_most and about")
        return self

    @property
    def range(self) -> tuple[float, float]:
        if self.about is not None:
            return self.about - self.within, self.about + self.within
        return (
            -math.inf if self.at_least is None else self.at_least,
            math.inf if self.at_most is None else self.at_most,
        )

    def stated(self) -> str:
        low, high = self.range
        if self.about is not None:
            return f"{number(self.figure, self.about)} (we allow ± {number(self.figure, self.within)})"
        return (
            f"at least {number(self.figure, low)}"
            if self.at_most is None
            else f"at most {number(self.figure, high)}"
        )


class ClaimsFile(BaseModel):
    claims: list[Claim]


@dataclass(frozen=True)
class Measurement:
    row: Row
    estimate: Estimate
    value: float

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.estimate.low, self.estimate.high
        return self.value if low is None else low, self.value if high is None else high

    def verdict(self, claim: Claim) -> str:
        """The whole interval must lie inside the claim's range to reproduce it, or outside to refute it."""
        (lowest, highest), (low, high) = claim.range, self.bounds
        if self.estimate.low is None and not claim.exact:
            return NO_INTERVAL
        if max(lowest - high, low - highest) > ROUNDING:
            return NOT_REPRODUCED
        return INCONCLUSIVE if max(lowest - low, high - highest) > ROUNDING else REPRODUCED

    def shortfall(self, claim: Claim) -> tuple[int, float]:
        """Return what orders measurements from the most favourable to the least: verdict, then value."""
        (lowest, highest), order = claim.range, (REPRODUCED, NO_INTERVAL, INCONCLUSIVE, NOT_REPRODUCED)
        return order.index(self.verdict(claim)), max(lowest - self.value, self.value - highest)


def read_claims(folder: Path) -> list[Claim]:
    path = folder / CLAIMS
    try:
        listed = yaml.safe_load(path.read_text("utf-8"))
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML: {first_line(error)} Correct it.") from error
    return list(validate(ClaimsFile, {"claims": listed}, str(path)).claims)


def measured(row: Row, name: str) -> Measurement | None:
    value = row[name].value
    return None if value is None else Measurement(row, row[name], value)


def subtract(one: Measurement, other: Measurement) -> Measurement:
    """The interval is Newcombe's, from the two intervals. It takes the two metrics as independent."""
    value, (low, high), (other_low, other_high) = one.value - other.value, one.bounds, other.bounds
    bounds = (
        value - math.hypot(one.value - low, other_high - other.value),
        value + math.hypot(high - one.value, other.value - other_low),
    )
    low_bound, high_bound = bounds if one.estimate.low is not None else (None, None)
    total = min(one.estimate.total, other.estimate.total)
    return Measurement(one.row, Estimate(value, low_bound, high_bound, None, total), value)


def gather(claim: Claim, rows: Sequence[Row]) -> list[Measurement]:
    selection, changes = read_selection(claim.select.split()), read_selection(claim.minus.split())
    measurements = [each for row in rows if (each := measured(row, claim.figure))]
    found = [each for each in measurements if matches(each.row.settings, selection)]
    if not changes:
        return found

    def are_counterparts(one: Row, other: Row) -> bool:
        """They agree in all but the changes, and the settings that come with a changed choice."""
        free = [*changes, *(key for choice in changes for key in COMES_WITH.get(choice, ()))]
        budgets = {row.settings.get("attack.eps") for row in (one, other)} - {None}
        return one.identity(without=free) == other.identity(without=free) and len(budgets) < 2

    rivals = [each for each in measurements if matches(each.row.settings, changes)]
    return [subtract(one, other) for one in found for other in rivals if are_counterparts(one.row, other.row)]


def judge(claim: Claim, rows: Sequence[Row]) -> list[str]:
    """Return our measurement, its sample size, what it was measured on, and the verdict."""
    found = gather(claim, rows)
    if not found:
        return ["", "", "", NOT_RUN]
    worst = max(found, key=lambda each: each.shortfall(claim))
    verdict = worst.verdict(claim)
    if verdict == NOT_REPRODUCED:
        verdict += f": {claim.why or 'the cause is not known'}"
    names, settings = Names([each.row for each in found]), worst.row.settings
    subject = [settings["dataset"], settings["model"], PIXELS[settings["pixels"]]]
    if claim.figure != "threshold" and not claim.figure.startswith("clean_"):
        subject.append(names.attack(worst.row))
    if claim.figure not in OF_AN_ATTACK and len({names.detector(each.row) for each in found}) > 1:
        subject.append(names.detector(worst.row))
    size = worst.estimate.total or int(
        settings[f"samples.{'calibration' if claim.figure == 'threshold' else 'evaluation'}"]
    )
    where = ", ".join(subject)
    if len({each.value for each in found}) > 1:
        where += f" (the least favourable of {len(found)})"
    return [written(claim.figure, worst.estimate), f"{size:,}", where, verdict]


def claims_table(claims: Sequence[Claim], rows: Sequence[Row]) -> str:
    lines = [list(HEADER), ["---"] * len(HEADER)]
    for claim in claims:
        command = f"advsieve run -m experiment={claim.study} {claim.options}".strip()
        texts = [claim.claim, claim.paper or claim.stated(), *judge(claim, rows)]
        lines.append([*map(markdown_text, texts), f"`{command}`"])
    return markdown_lines(lines)

"""The counts of a scan, its summary and its exit status."""

from collections import Counter
from dataclasses import dataclass, field

from advsieve.bundle import Description
from advsieve.scan.arguments import INCONCLUSIVE, NONE_FLAGGED, SOME_FLAGGED, SOME_UNREADABLE
from advsieve.scan.evidence import by_chance, can_clear, statement
from advsieve.scan.files import Unreadable
from advsieve.scan.scoring import MARKS, Finding


@dataclass
class Tally:
    description: Description
    scored: int = 0
    flagged: int = 0
    unreadable: int = 0
    marks: Counter[str] = field(default_factory=Counter)

    def add(self, finding: Finding) -> None:
        if isinstance(finding, Unreadable):
            self.unreadable += 1
            return
        self.scored += 1
        self.flagged += finding.flagged
        for mark in finding.marks:
            self.marks[mark] += 1

    @property
    def status(self) -> int:
        # In a large folder chance alone flags some, which must not hide that others went unchecked.
        if self.unreadable:
            return SOME_UNREADABLE
        if self.flagged:
            return SOME_FLAGGED
        return NONE_FLAGGED if can_clear(self.description) else INCONCLUSIVE

    def summary(self, skipped: int) -> list[str]:
        counts = f"Flagged {self.flagged:,} of {self.scored:,} scored"
        counts += f"; {self.unreadable:,} could not be read" if self.unreadable else ""
        counts += f"; skipped {skipped:,} without an image's extension" if skipped else ""
        if not self.scored:
            return [f"{counts}."]
        lines = [f"{counts}.", by_chance(self.description, self.scored), *statement(self.description)]
        if self.marks:
            lines.append("Marked files lie outside the conditions that the bundle was measured under:")
            lines += [
                f"  {self.marks[mark]:,} {mark}: {text}." for mark, text in MARKS.items() if self.marks[mark]
            ]
        return lines

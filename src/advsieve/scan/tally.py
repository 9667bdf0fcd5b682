"""The counts of a scan, its summary and its exit status."""

from collections import Counter
from dataclasses import dataclass, field

from advsieve.bundle import Description
from advsieve.data.kinds import Kind
from advsieve.scan.evidence import by_chance, conditions_of, doubts_of, what_it_flags
from advsieve.scan.files import Unreadable
from advsieve.scan.readings import MARKS
from advsieve.scan.statuses import INCONCLUSIVE, NONE_FLAGGED, SOME_FLAGGED, SOME_UNREADABLE
from advsieve.scan.verdicts import Finding

MOST_KINDS_NAMED = 5


@dataclass
class Tally:
    """Counts the findings of the bundle with this `description`. Kinds are counted by reading."""

    description: Description
    unreadable: int = 0
    verdicts: Counter[str] = field(default_factory=Counter)
    marks: Counter[str] = field(default_factory=Counter)
    measured: Counter[Kind] = field(default_factory=Counter)
    unmeasured: Counter[Kind] = field(default_factory=Counter)

    def add(self, finding: Finding) -> None:
        """Count one file."""
        if isinstance(finding, Unreadable):
            self.unreadable += 1
            return
        self.verdicts[finding.verdict] += 1
        for mark in finding.marks:
            self.marks[mark] += 1
        for reading in finding.readings:
            if reading.measurement:
                self.measured[reading.measurement.kind] += 1
            else:
                self.unmeasured[reading.kind] += 1

    @property
    def status(self) -> int:
        """The exit status."""
        # In a large folder chance alone flags some, which must not hide that others went unchecked.
        if self.unreadable:
            return SOME_UNREADABLE
        if self.verdicts["flagged"]:
            return SOME_FLAGGED
        return INCONCLUSIVE if self.verdicts["inconclusive"] else NONE_FLAGGED

    def summary(self, skipped: int) -> list[str]:
        """Return the lines that follow the rows. `skipped` files were plainly no images."""
        scored, inconclusive = self.verdicts.total(), self.verdicts["inconclusive"]
        counts = [f"Flagged {self.verdicts['flagged']:,} of {scored:,} scored"]
        if inconclusive:
            counts.append(f"{inconclusive:,} inconclusive, which may well be attacks")
        if self.unreadable:
            counts.append(f"{self.unreadable:,} could not be read")
        if skipped:
            counts.append(f"skipped {skipped:,} system or text files")
        lines = ["; ".join(counts) + "."]
        if scored:
            lines += [*self.chance(), *conditions_of(self.description), *self.kinds(), *self.marked()]
        return lines + doubts_of(self.description)

    def chance(self) -> list[str]:
        counts = [(each, self.measured[each.kind]) for each in self.description.kinds]
        sentence = by_chance([*counts, (self.description.plain, self.unmeasured.total())])
        if self.unmeasured:
            sentence += " On kinds of file that were not measured it may flag more."
        return [sentence]

    def kinds(self) -> list[str]:
        description, readings = self.description, self.measured.total() + self.unmeasured.total()
        once = readings == self.verdicts.total()
        lines = ["By kind of file:" if once else "By kind of file, counting each way that a file was read:"]
        lines += [
            f"  {count:,} as {each.kind}: {what_it_flags(each)}"
            for each in description.kinds
            if (count := self.measured[each.kind])
        ]
        if self.unmeasured:
            named = [f"{count:,} {kind}" for kind, count in self.unmeasured.most_common(MOST_KINDS_NAMED)]
            if len(self.unmeasured) > MOST_KINDS_NAMED:
                named.append("others")
            lines.append(
                f"  {self.unmeasured.total():,} not measured ({'; '.join(named)}): flagged above "
                f"{description.threshold:.5g}, and never cleared."
            )
        if self.verdicts["inconclusive"]:
            cleared = "; ".join(str(each.kind) for each in description.kinds if each.can_clear)
            lines.append(f"This bundle can clear: {cleared}." if cleared else "This bundle clears no file.")
        return lines

    def marked(self) -> list[str]:
        lines = [
            f"  {self.marks[mark]:,} {mark}: {text}." for mark, text in MARKS.items() if self.marks[mark]
        ]
        return ["Marks:", *lines] if lines else []

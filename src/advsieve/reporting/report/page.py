"""The report's files: one HTML page that needs no other, and each table and figure by itself."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files

import jinja2

from advsieve.reporting.report.charts import Chart
from advsieve.reporting.report.latex import latex
from advsieve.reporting.report.sections import Section
from advsieve.reporting.report.table import BOLD, Table
from advsieve.results.pooling import group_by

PAGE = "report.html"
LONGEST_NAME = 110


def slug(text: str) -> str:
    """Return a name that is safe as a file's, whatever a user called their study."""
    return re.sub(r"[^a-z0-9_]+", "-", text.lower())[:LONGEST_NAME].strip("-") or "unnamed"


@dataclass
class Outputs:
    """Collects the files by their paths while the page is written."""

    figure_format: str
    figure_width: float | None
    files: dict[str, bytes] = field(default_factory=dict)

    def free_name(self, folder: str, study: str, item: Table | Chart, suffix: str) -> str:
        stem = name = f"{folder}/{slug(study)}/{slug(f'{item.title} {item.scope}')}"
        count = 1
        while f"{name}.{suffix}" in self.files:
            count += 1
            name = f"{stem}-{count}"
        return name

    def table(self, study: str, table: Table) -> str:
        name = self.free_name("tables", study, table, "csv")
        label = name.removeprefix("tables/").replace("/", ":").replace("_", "-")
        forms = {"csv": table.csv(), "md": table.markdown(), "tex": latex(table, label)}
        self.files |= {f"{name}.{suffix}": text.encode() for suffix, text in forms.items()}
        return f"{name}.csv, .md, .tex"

    def chart(self, study: str, chart: Chart) -> tuple[str, str, float]:
        """Return the figure for an `img`, in which nothing of it can run, its file's name and its width."""
        forms = chart.render(dict.fromkeys(["svg", self.figure_format]), self.figure_width)
        name = f"{self.free_name('figures', study, chart, self.figure_format)}.{self.figure_format}"
        self.files[name] = forms[self.figure_format]
        source = f"data:image/svg+xml;base64,{base64.b64encode(forms['svg']).decode()}"
        return source, name, chart.width(self.figure_width)


def report_files(
    sections: Sequence[Section], notes: Sequence[str], figure_format: str, figure_width: float | None = None
) -> dict[str, bytes]:
    """Return every file by its path within the report's folder, the page last."""
    outputs = Outputs(figure_format, figure_width)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        studies=group_by(sections, lambda each: each.study), notes=notes, outputs=outputs, bold=BOLD
    )
    return outputs.files | {PAGE: page.encode()}

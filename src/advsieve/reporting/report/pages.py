"""Filling the marked places of Markdown pages with tables from the result files.

`python -m advsieve.reporting.report.pages RESULTS PAGE...` rewrites what stands between
`<!-- generated: KIND STUDY [key=value ...] -->` and `<!-- end generated -->`, and nothing else.
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from advsieve.errors import InputError, exit_status, explain, require
from advsieve.reporting.report.claims import NOT_RUN, claims_table, read_claims
from advsieve.reporting.report.crossings import pixel_tables, transfers, upload_tables
from advsieve.reporting.report.leaderboard import TABLES
from advsieve.reporting.report.sizes import size_tables
from advsieve.reporting.report.table import Table
from advsieve.results.boards import make_boards
from advsieve.results.files import read_results
from advsieve.results.pooling import Row
from advsieve.results.settings import matches, read_selection
from advsieve.workdir import write_atomically

START, END = re.compile(r"^<!-- generated:(.*)-->\n", re.MULTILINE), "<!-- end generated -->"
ACROSS_BOARDS: dict[str, Callable[[Sequence[Row]], Iterable[Table]]] = {
    "pixels": pixel_tables,
    "uploads": upload_tables,
    "sizes": size_tables,
    "transfer": lambda rows: (table for transfer in transfers(rows) for table in transfer.tables()),
}
KINDS = ("claims", *TABLES, *ACROSS_BOARDS)


def tables_of(kind: str, rows: Sequence[Row]) -> list[Table]:
    if kind in ACROSS_BOARDS:
        return list(ACROSS_BOARDS[kind](rows))
    return [table for board in make_boards(rows) if (table := TABLES[kind](board))]


def generate(request: str, results: Path) -> str:
    words = request.split()
    require(
        len(words) > 1 and words[0] in KINDS,
        f"Cannot read `generated:{request}`. Give a kind and a study. The kinds are {', '.join(KINDS)}.",
    )
    kind, study, *terms = words
    selection = read_selection(terms)
    rows = [row for row in read_results(results, study) if matches(row.settings, selection)]
    if kind == "claims":
        claims = [claim for claim in read_claims(results) if claim.study == study]
        require(claims, f"There are no claims for the study {study}. Add some, or correct its name.")
        return claims_table(claims, rows)
    return "\n".join(table.markdown() for table in tables_of(kind, rows)) or f"{NOT_RUN.capitalize()}.\n"


def filled(page: Path, results: Path) -> str:
    """Return the text of `page` with every marked place up to date."""
    text, *marked = START.split(page.read_text("utf-8"))
    for request, following in zip(marked[::2], marked[1::2], strict=True):
        _, end, prose = following.partition(END)
        try:
            require(end, f"`generated:{request}` is not closed. Add the line {END} after it.")
            text += f"<!-- generated:{request}-->\n{generate(request, results)}\n{END}{prose}"
        except InputError as error:
            raise InputError(f"{page}: {error}") from error
    return text


def stale_pages(results: Path, places: Sequence[Path]) -> dict[Path, str]:
    """Return the new text of each page that is out of date. A folder stands for the pages in it."""
    require(results.is_dir(), f"There is no folder {results}. Name the one that holds the result files.")
    pages = [page for place in places for page in (sorted(place.glob("*.md")) if place.is_dir() else [place])]
    texts = {page: filled(page, results) for page in pages}
    return {page: text for page, text in texts.items() if text != page.read_text("utf-8")}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(f"python -m {__package__}.pages", description=__doc__.partition("\n")[0])
    parser.add_argument("results", type=Path, help="the folder of result files and claims")
    parser.add_argument("pages", type=Path, nargs="+", help="Markdown files, or folders of them")
    options = parser.parse_args(arguments)
    try:
        for page, text in stale_pages(options.results, options.pages).items():
            write_atomically(page, text.encode())
            print(f"Updated {page}")
    except (InputError, OSError) as error:
        print(f"advsieve: {explain(error)}", file=sys.stderr)
        return exit_status(error)
    return 0


if __name__ == "__main__":
    sys.exit(main())

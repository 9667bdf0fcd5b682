"""A table as a paper prints it: the field's names, compact cells, the best in bold, and a label."""

import re
import textwrap

from advsieve.reporting.report.table import BOLD, ESTIMATE, Table, one_line
from advsieve.results.naming import display

ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "µ": r"$\mu$"}
ESCAPES |= {"`": r"\textasciigrave{}"}
ESCAPES |= {each: f"\\{each}" for each in "&%$#_{}"}
ESCAPES |= {each: f"{{{each}}}" for each in "[*"}  # After `\\` these would be read as its options.
LETTERS_A_COLUMN = 75
"""A table that is wider than this spans both of a paper's columns."""
HEADING_LETTERS = 12


def escaped(text: str) -> str:
    plain = "".join(ESCAPES.get(character, character) for character in one_line(text))
    return re.sub("-(?=-)", "-{}", plain)  # An option such as --full would be set with a dash.


def words(text: str) -> str:
    return escaped(display(text))


def estimate(found: re.Match[str], is_best: bool) -> str:
    """Write the interval's bounds below and above the value. A spread that rounds to nothing is left out."""
    value = found["value"].replace(",", "{,}")
    value = rf"\mathbf{{{value}}}" if is_best else value
    if found["low"]:
        low, high = (found[bound].removesuffix("/255") for bound in ("low", "high"))
        value += f"_{{{low}}}^{{{high}}}"
    if found["spread"] and re.search("[1-9]", spread := found["spread"].removesuffix("/255")):
        value += rf"{{\scriptstyle\,\pm{spread}}}"
    mark = f"{{}}^{{{found['mark']}}}" if found["mark"] else ""
    return f"${mark}{value}{'/255' if found['unit'] == '/255' else ''}$"


def cell(text: str, is_best: bool) -> str:
    found = ESTIMATE.search(text)
    # A number within other words is a metric only if it has an interval, or is a rate that starts the cell.
    if not found or not (found["low"] or found[0] == text or (found["unit"] == "%" and not found.start())):
        return words(text)
    return words(text[: found.start()]) + estimate(found, is_best) + words(text[found.end() :])


def heading(text: str, side: str) -> str:
    lines = textwrap.wrap(
        one_line(display(text)), HEADING_LETTERS, break_long_words=False, break_on_hyphens=False
    )
    stacked = r"\\".join(map(escaped, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{stacked}\end{{tabular}}" if len(lines) > 1 else stacked


def caption(table: Table) -> str:
    found = [ESTIMATE.search(text) for row in table.rows for text in row[table.labels :]]
    notes = {
        "Rates are in percent.": any(each and each["unit"] == "%" for each in found),
        "Small figures bound the 95% interval.": any(each and each["low"] for each in found),
        BOLD: bool(table.best),
        "± is the standard deviation over seeds.": any(each and each["spread"] for each in found),
    }
    sentences = [f"{table.title}: {display(table.scope)}.", display(table.verdict), *table.remarks]
    return escaped(
        " ".join(filter(None, [*sentences, *(note for note, applies in notes.items() if applies)]))
    )


def latex(table: Table, label: str) -> str:
    """Return `table` as a float, for `\\ref{tab:LABEL}`."""
    sides = ["l" if place < table.labels else "r" for place in range(len(table.header))]
    rows = [
        [words(text) if c < table.labels else cell(text, (r, c) in table.best) for c, text in enumerate(row)]
        for r, row in enumerate(table.rows)
    ]
    header, *body = (" & ".join(line) + r" \\" for line in (map(heading, table.header, sides), *rows))
    letters = sum(
        2 + max(min(len(name), HEADING_LETTERS), *(len(ESTIMATE.sub("00.0 00", text)) for text in column))
        for name, *column in zip(table.header, *table.rows, strict=True)
    )
    kind = "table*" if letters > LETTERS_A_COLUMN else "table"
    lines = [r"% Needs \usepackage{adjustbox,booktabs}", rf"\begin{{{kind}}}", r"\centering\small"]
    lines += [rf"\caption{{{caption(table)}}}", rf"\label{{tab:{label}}}"]
    lines += [r"\renewcommand{\arraystretch}{1.25}", r"\begin{adjustbox}{max width=\linewidth}"]
    lines += [
        rf"\begin{{tabular}}{{{''.join(sides)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
    ]
    return "\n".join([*lines, r"\end{tabular}", r"\end{adjustbox}", rf"\end{{{kind}}}", ""])

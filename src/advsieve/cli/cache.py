"""`advsieve cache`."""

import argparse

from advsieve.cli.workdir import add_workdir
from advsieve.workdir import Workdir


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    parser.add_argument(
        "kinds", nargs="*", metavar="KIND", help="clear only these kinds, as `show` names them"
    )
    add_workdir(parser)


def main(options: argparse.Namespace) -> int:
    from rich.filesize import decimal

    from advsieve.cache import inventory
    from advsieve.reporting.terminal import print_table, say

    workdir = Workdir.at(options.workdir)
    if options.action == "clear":
        count, size = inventory.clear(workdir, options.kinds)
        say(f"Removed {count} entries, {decimal(size)}. Results and MLflow runs are untouched.")
        return 0
    stocks = inventory.stocks(workdir)
    rows = [
        [each.kind, each.meaning, str(each.finished), str(each.unfinished), decimal(each.size)]
        for each in stocks
    ]
    title = f"{workdir.cache}: {decimal(sum(each.size for each in stocks))}"
    print_table(title, ["kind", "holds", "finished", "unfinished", "size"], rows, labels=2)
    return 0

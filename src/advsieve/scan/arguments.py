"""The options of `scan` and `recalibrate`. This is quick to import, for the sake of `--help`."""

import argparse
from pathlib import Path

NONE_FLAGGED, SOME_FLAGGED, SOME_UNREADABLE, INCONCLUSIVE = 0, 3, 4, 5

STATUSES = f"""\
exit status, the first that applies:
  2  the bundle or an option was refused, or there were no images
  {SOME_UNREADABLE}  some files could not be read
  {SOME_FLAGGED}  some files were flagged
  {INCONCLUSIVE}  none was flagged, but the bundle is not known to catch attacks in files
  {NONE_FLAGGED}  none was flagged"""


def add_shared(parser: argparse.ArgumentParser, files: str) -> None:
    parser.add_argument("bundle", type=Path, metavar="BUNDLE", help="a folder that `run export=DIR` wrote")
    parser.add_argument("paths", nargs="+", metavar="PATH", help=f"{files}, or folders of them at any depth")
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="CLASS",
        help="let the bundle import this class of yours, such as my_package.MyNet; can be repeated",
    )
    parser.add_argument("--device", default="cpu", help="where to score: cpu (default) or cuda")


def add_scan(parser: argparse.ArgumentParser) -> None:
    parser.description = "Score image files with a bundle, and flag those above its threshold."
    parser.epilog, parser.formatter_class = STATUSES, argparse.RawDescriptionHelpFormatter
    add_shared(parser, "image files")
    forms = parser.add_mutually_exclusive_group()
    for form, text in (("json", "print a line of JSON for each file"), ("csv", "print CSV")):
        forms.add_argument(f"--{form}", dest="form", action="store_const", const=form, help=text)
    parser.set_defaults(form="table")


def add_recalibrate(parser: argparse.ArgumentParser) -> None:
    parser.description = "Set a bundle's threshold from your own clean files. Nothing is fitted again."
    add_shared(parser, "image files that are known to be clean")
    parser.add_argument("--export", type=Path, required=True, metavar="DIR", help="for the new bundle")
    parser.add_argument("--fpr", type=float, help="the false-positive rate; by default the bundle's")

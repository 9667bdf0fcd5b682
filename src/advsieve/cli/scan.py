"""`advsieve scan`. Heavy imports are lazy, for the sake of `--help`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from advsieve.config.startup import importing
from advsieve.errors import InputError
from advsieve.scan.statuses import STATUSES

if TYPE_CHECKING:
    from advsieve.bundle import CalibratedDetector


def add_bundle_and_files(parser: argparse.ArgumentParser, files: str) -> None:
    """Add the arguments that `recalibrate` has too. `files` says what the paths should be."""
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `parser` the arguments of `scan`."""
    parser.description = "Score image files with a bundle, and flag those above its threshold for their kind."
    parser.epilog, parser.formatter_class = STATUSES, argparse.RawDescriptionHelpFormatter
    add_bundle_and_files(parser, "image files")
    forms = parser.add_mutually_exclusive_group()
    for form, text in (("json", "print a line of JSON for each file"), ("csv", "print CSV")):
        forms.add_argument(f"--{form}", dest="form", action="store_const", const=form, help=text)
    parser.set_defaults(form="table")
    parser.add_argument(
        "--explain",
        type=Path,
        metavar="DIR",
        help="name the signal behind each flag, and draw where it is in DIR, a new or empty folder",
    )


@importing()
def open_bundle(options: argparse.Namespace) -> "CalibratedDetector":
    """Load the bundle that `options` name."""
    import torch

    from advsieve.bundle import load_detector
    from advsieve.bundle.destination import inner_bundles
    from advsieve.reporting.terminal import warn
    from advsieve.scan.output import printable

    try:
        torch.zeros(1, device=options.device).item()
    except Exception as error:  # Each kind of missing device has an error of its own.
        raise InputError(f"There is no device {options.device} here. Try --device cpu.") from error
    detector = load_detector(options.bundle, allow=options.allow, device=options.device)
    if inner := inner_bundles(options.bundle.expanduser()):
        warn(printable(f"This uses {options.bundle} itself, not the bundles inside it, such as {inner[0]}."))
    return detector


def main(options: argparse.Namespace) -> int:
    """Print a row for each file and a summary, and return the exit status."""
    detector = open_bundle(options)

    from advsieve.reporting.terminal import say, warn
    from advsieve.scan.explaining import Explainer
    from advsieve.scan.files import Files
    from advsieve.scan.output import FORMS, printable
    from advsieve.scan.progress import findings
    from advsieve.scan.tally import Tally

    form = FORMS[options.form]
    pictures = options.explain.expanduser() if options.explain else None
    explainer = Explainer(detector.detector, pictures) if pictures else None
    files, tally = Files(options.paths, pictures), Tally(detector.description)
    lines = [form.header] if form.header else []
    for batch in findings(detector, files):
        for finding in batch:
            tally.add(finding)
            lines.append(form.line(explainer.explained(finding) if explainer else finding))
        say("\n".join(lines))
        lines = []
    summary = "\n".join(map(printable, tally.summary(files.skipped)))
    if options.form == "table":
        say(f"\n{summary}")
    else:
        warn(summary)
    return tally.status

"""`advsieve recalibrate`. Heavy imports are lazy, for the sake of `--help`."""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from advsieve.cli.scan import add_bundle_and_files, open_bundle
from advsieve.config.startup import importing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `parser` the arguments of `recalibrate`."""
    parser.description = "Set a bundle's thresholds from your own clean files. Nothing is fitted again."
    add_bundle_and_files(parser, "image files that are known to be clean")
    parser.add_argument("--export", type=Path, required=True, metavar="DIR", help="for the new bundle")
    parser.add_argument("--fpr", type=float, help="the false-positive rate; by default the bundle's")


def main(options: argparse.Namespace) -> int:
    """Write the new bundle, and say what has changed."""
    with importing():
        from advsieve.bundle import check_destination
        from advsieve.evaluation.calibration import images_needed
        from advsieve.reporting.terminal import say, warn
        from advsieve.scan.evidence import conditions_of, doubts_of, what_it_flags
        from advsieve.scan.files import Files, Unreadable
        from advsieve.scan.output import printable
        from advsieve.scan.progress import findings
        from advsieve.scan.recalibration import recalibrate

    destination = options.export.expanduser()
    check_destination(destination)
    detector, scores = open_bundle(options), defaultdict(list)
    fpr = detector.description.fpr if options.fpr is None else options.fpr
    images_needed(fpr)  # It refuses an impossible rate, before any file is read.
    for batch in findings(detector, Files(options.paths)):
        for finding in batch:
            if isinstance(finding, Unreadable):
                warn(printable(f"Left out {finding.path}: {finding.reason}"))
                continue
            # Two readings of one file are not two samples, so each kind takes the first.
            for kind, score in {each.kind: each.score for each in reversed(finding.readings)}.items():
                scores[kind].append(score)
    description, changes = recalibrate(detector.description, scores, fpr)
    replace(detector, description=description).save(destination)
    kinds = [f"  {each.kind}: {what_it_flags(each)}" for each in description.kinds]
    lines = [*changes, *conditions_of(description), *kinds, *doubts_of(description), f"Bundle: {destination}"]
    say("\n".join(map(printable, lines)))
    return 0

"""`advsieve report`: its arguments. This is quick to import, for the sake of `--help`."""

import argparse
from pathlib import Path

from advsieve.cli.workdir import add_workdir
from advsieve.config.startup import importing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "settings", nargs="*", metavar="KEY=VALUE", help="only jobs with these settings: attack=fgsm,pgd"
    )
    parser.add_argument("--study", action="append", default=[], help="only this study; may be repeated")
    parser.add_argument("--filter", default="", help='an MLflow search, such as "metrics.auroc > 0.9"')
    parser.add_argument(
        "--compare",
        action="append",
        default=[],
        nargs=2,
        metavar="DETECTOR",
        help="give the paired difference of these two, in place of the two leaders'",
    )
    parser.add_argument("--figures", choices=["svg", "pdf"], default="svg", help="the format of figure files")
    parser.add_argument(
        "--figure-width", type=float, metavar="INCHES", help="by default one column of a paper, or both"
    )
    parser.add_argument("--full", action="store_true", help="leave out no figure, however long it takes")
    destination = parser.add_mutually_exclusive_group()
    destination.add_argument("--output", type=Path, metavar="DIR", help="by default under WORKDIR/reports")
    destination.add_argument(
        "--results", type=Path, metavar="DIR", help="write DIR/STUDY.csv for each study, and no report"
    )
    add_workdir(parser)


def main(options: argparse.Namespace) -> int:
    with importing():
        from advsieve.reporting.report.writing import write_report

    write_report(options)
    return 0

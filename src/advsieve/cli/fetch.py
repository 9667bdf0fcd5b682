"""`advsieve fetch`."""

import argparse
from pathlib import Path

from advsieve.workdir import DEFAULT_WORKDIR, absolute

PARTS = ("mnist", "cifar10", "resnet20", "photos")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    default = Path(DEFAULT_WORKDIR, "data")
    parser.add_argument("folder", nargs="?", default=default, help=f"a job's data_root; by default {default}")
    parser.add_argument("--only", action="append", choices=PARTS, help="just this part; may be repeated")


def main(options: argparse.Namespace) -> int:
    from advsieve.engine.reference import REFERENCES
    from advsieve.errors import InputError
    from advsieve.reporting.terminal import say, warn

    status = 0
    for name in options.only or PARTS:
        try:
            say(f"{name}: checked, at {REFERENCES[name].provide(absolute(options.folder))}")
        except InputError as error:  # The other parts come from other hosts.
            warn(f"{name}: {error}")
            status = 1
    return status

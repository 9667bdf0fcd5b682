"""The option that the commands on a work directory share."""

import argparse
from pathlib import Path

from advsieve.workdir import DEFAULT_WORKDIR


def add_workdir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workdir", type=Path, default=DEFAULT_WORKDIR, help="or workdir=DIR, as in run")

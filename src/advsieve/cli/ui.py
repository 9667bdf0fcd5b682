"""`advsieve ui`."""

import argparse

from advsieve.cli.workdir import add_workdir
from advsieve.workdir import Workdir


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=5000)
    add_workdir(parser)


def main(options: argparse.Namespace) -> int:
    from advsieve.tracking.dashboard import serve

    serve(Workdir.at(options.workdir), options.port)
    return 0

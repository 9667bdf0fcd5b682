"""`advsieve doctor`."""

import argparse

from advsieve.cli.workdir import add_workdir
from advsieve.workdir import absolute


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--devices", type=int, metavar="N", help="how many ranks; by default one a GPU, or two on the CPU"
    )
    add_workdir(parser)


def main(options: argparse.Namespace) -> int:
    from advsieve.doctor.visit import visit

    return visit(absolute(options.workdir), "all" if options.devices is None else options.devices)

"""The command line. Each command imports what it needs, so that help answers at once."""

import argparse
import io
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from advsieve.cli import recalibrate, scan
from advsieve.cli import report as report_command
from advsieve.config import locations
from advsieve.distributed.stopping import Stopped, stop_on_signals
from advsieve.errors import exit_status, explain
from advsieve.workdir import DEFAULT_WORKDIR, Workdir

RUN_HELP = """\
usage: advsieve run [-m] [key=value ...]

Train or load a target, attack it, fit and calibrate a detector, and log what
it catches. With -m, a job runs for every combination of the listed values.

Choices
{choices}

Main settings
  attack.eps=8/255       the budget, as a fraction or a decimal
  bit_depth=7            EBD's reduced depth, from 1 to 7
  pixels=uint8           or float, which leaves attacks unrounded
  fpr=0.025              the false-positive rate to calibrate to
  seed=0 split_seed=0    of training and attacks; of the split into parts
  samples.evaluation=N   also samples.fit and samples.calibration
  dataset.path=DIR       local data in place of a download, or your own folder
  model.checkpoint=FILE  weights in place of training
  attack.path=DIR        with attack=external: images that were made elsewhere
  fit_attack= fit_model= what the detector is fitted on
  source_model=          what the attack is crafted on
  export=DIR             write the calibrated detector as a bundle
  study=NAME             the MLflow experiment
  workdir=DIR            holds the cache, the MLflow store and all outputs

Examples
  advsieve run dataset=cifar10 attack=deepfool detector=lhe_resnet
  advsieve run dataset=folder dataset.path=photos detector=sieve export=bundle
  advsieve run -m attack=fgsm,bim bit_depth=5,6,7 hydra/launcher=joblib

`--cfg job` prints every setting, and `--hydra-help` lists Hydra's own flags."""


def run_help() -> str:
    lines = [
        textwrap.fill(
            ", ".join(locations.choices(group)),
            79,
            initial_indent=f"  {group:12}",
            subsequent_indent=" " * 14,
        )
        for group in locations.GROUPS
    ]
    return RUN_HELP.format(choices="\n".join(lines))


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        "advsieve", description="Measure how well detectors catch adversarial images."
    )
    commands = main.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run a job or a sweep")
    scan.add_arguments(commands.add_parser("scan", help="screen image files with an exported detector"))
    recalibrate.add_arguments(
        commands.add_parser("recalibrate", help="set a bundle's thresholds from clean files")
    )
    ui = commands.add_parser("ui", help="open MLflow's dashboard on the runs")
    ui.add_argument("--port", type=int, default=5000)
    cache = commands.add_parser("cache", help="show or clear what jobs have stored")
    cache.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    cache.add_argument(
        "kinds", nargs="*", metavar="KIND", help="clear only these kinds, as `show` names them"
    )
    report = commands.add_parser("report", help="turn the runs into one HTML page, with tables and figures")
    report_command.add_arguments(report)
    for command in (report, ui, cache):
        command.add_argument(
            "--workdir", type=Path, default=DEFAULT_WORKDIR, help="or workdir=DIR, as in run"
        )
    return main


def dispatch(arguments: Sequence[str]) -> int:
    if arguments[:1] == ["run"]:
        if {"-h", "--help"} & set(arguments):
            print(run_help())
        else:
            from advsieve.config.app import run

            run(arguments[1:])
        return 0
    if arguments[:1] in (["scan"], ["recalibrate"]):  # Here `workdir=x.png` is the name of a file.
        command = scan if arguments[0] == "scan" else recalibrate
        return command.main(parser().parse_args(arguments))
    options = parser().parse_args(
        [f"--{each}" if each.startswith("workdir=") else each for each in arguments]
    )
    workdir = Workdir.at(options.workdir)
    if options.command == "ui":
        from advsieve.tracking.dashboard import serve

        serve(workdir, options.port)
    elif options.command == "report":
        report_command.main(options)
    else:
        from advsieve.cache import inventory

        inventory.clear(workdir, options.kinds) if options.action == "clear" else inventory.show(workdir)
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    stop_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may be in a script that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        return dispatch(words)
    except Stopped as stop:
        resumes = " Nothing is lost: the same command goes on from here." if words[:1] == ["run"] else ""
        print(f"\nStopped.{resumes}", file=sys.stderr)
        return 128 + stop.signal_number
    except Exception as error:
        print(f"advsieve: {explain(error)}", file=sys.stderr)
        return exit_status(error)

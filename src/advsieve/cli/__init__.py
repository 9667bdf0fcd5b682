"""The command line: one module a command. Each imports what it needs late, so that help answers at once."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from advsieve import logs
from advsieve.cli import cache, doctor, fetch, recalibrate, report, run, scan, ui
from advsieve.config.startup import prepare_process
from advsieve.distributed.stopping import Stopped, stop_on_signals
from advsieve.errors import exit_status, explain

COMMANDS = {
    "scan": (scan, "screen image files with an exported detector"),
    "recalibrate": (recalibrate, "set a bundle's thresholds from clean files"),
    "report": (report, "turn the runs into one HTML page, with tables and figures"),
    "ui": (ui, "open MLflow's dashboard on the runs"),
    "fetch": (fetch, "download the data and weights behind the published tables"),
    "cache": (cache, "show or clear what jobs have stored"),
    "doctor": (doctor, "check this machine's devices against the CPU, and time them"),
}
LEVELS = {"-q": "WARNING", "--quiet": "WARNING", "-v": "DEBUG", "--verbose": "DEBUG"}


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        "advsieve",
        description="Measure how well detectors catch adversarial images.",
        epilog="With any command, -q or --quiet leaves out progress, and -v or --verbose logs more.",
    )
    commands = main.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run a job or a sweep")
    for name, (module, summary) in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=summary))
    return main


def dispatch(arguments: Sequence[str]) -> int:
    words = list(arguments)
    for switch in LEVELS.keys() & words[: words.index("--") if "--" in words else None]:
        os.environ[logs.LEVEL] = LEVELS[switch]
        words.remove(switch)
    logs.show_logs()
    if words[:1] == ["run"]:
        return run.main(words[1:])
    if words[:1] not in (["scan"], ["recalibrate"]):  # There `workdir=x.png` is the name of a file.
        words = [f"--{each}" if each.startswith("workdir=") else each for each in words]
    options = parser().parse_args(words)
    return int(COMMANDS[options.command][0].main(options))


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # Otherwise the process is the caller's.
        prepare_process()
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

"""The GPU tests, the doctor and the device benchmarks, within 8 minutes and into one file of results.

Other arguments go to `benchmarks.devices`. A part that runs out of time keeps what it has printed.
The status is 0 only if every part ran and passed.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import torch

SECONDS = 470


def run(command, file, seconds):
    """Return how `command` ended."""
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1"}
    process = subprocess.Popen(
        [sys.executable, "-m", *command], stdout=file, stderr=subprocess.STDOUT, env=offline, process_group=0
    )
    try:
        return "passed" if process.wait(seconds) == 0 else "FAILED"
    except subprocess.TimeoutExpired:
        return "OUT OF TIME"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    options, others = parser.parse_known_args()
    tests = ["pytest", "-m", "gpu", "-q", "--tb=short", "--numprocesses=2", "--dist=loadfile"]
    parts = {
        "GPU tests": (tests, 180),
        "Doctor": (["advsieve", "doctor"], 120),
        "Benchmarks": (["benchmarks.devices", *others], SECONDS),
    }
    deadline, outcomes = time.monotonic() + SECONDS, []
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with options.output.open("w") as file:
        for title, (command, most) in parts.items():
            print(f"\n===== {title}\n", file=file, flush=True)
            start = time.monotonic()
            if command is tests and not torch.cuda.is_available():
                outcomes.append("NOT RUN, as there is no GPU,")
            else:
                outcomes.append(run(command, file, min(most, deadline - start)))
            for stream in (file, sys.stdout):
                print(
                    f"{title}: {outcomes[-1]} after {time.monotonic() - start:.0f} s", file=stream, flush=True
                )
    print(f"Results: {options.output}")
    return int(set(outcomes) != {"passed"})


if __name__ == "__main__":
    sys.exit(main())

"""Run the tutorial's shell and Python blocks in order, in an empty folder. `make docs` runs this file.

It fails if a block fails. Printed figures are not compared, since training rounds differently on other
processors.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

TUTORIAL = Path(__file__).with_name("tutorial.md")
FIRST_SECTION = "\n## Run one job\n"
"""The section before it installs advsieve, which the caller has done."""
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
EXPECTED_STATUS = re.compile(r"# exits with (\d+)")


def run_shell(script: str) -> None:
    """Fail unless `script` exits with 0, or with the status that its comment announces."""
    announced = EXPECTED_STATUS.search(script)
    expected = int(announced[1]) if announced else 0
    status = subprocess.run(["sh", "-eu", "-c", script], check=False).returncode
    if status != expected:
        sys.exit(f"This block of {TUTORIAL.name} exited with {status}, not {expected}:\n{script}")


def main() -> None:
    blocks = BLOCK.findall(TUTORIAL.read_text().partition(FIRST_SECTION)[2])
    if not blocks:
        sys.exit(f"{TUTORIAL.name} has no code after the heading {FIRST_SECTION.strip()!r}.")
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # These runs do not belong on a developer's server.
    session = {"__name__": "__main__"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for language, code in blocks:
            print(f"\n{code}", flush=True)
            if language == "sh":
                run_shell(code)
            else:
                exec(compile(code, TUTORIAL.name, "exec"), session)


if __name__ == "__main__":
    main()

"""A scan of the files that a user names, under a progress bar."""

import sys
from collections.abc import Iterator

from advsieve.bundle import CalibratedDetector
from advsieve.errors import require
from advsieve.rank import Rank
from advsieve.scan.files import Files
from advsieve.scan.output import printable
from advsieve.scan.scoring import scan_batches
from advsieve.scan.verdicts import Finding


def findings(detector: CalibratedDetector, files: Files) -> Iterator[list[Finding]]:
    """Yield batches under a progress bar, which steps aside for whatever the caller prints to a terminal."""
    # Counting walks the folders a second time, which only a visible bar is worth.
    total = sum(1 for _ in files) if sys.stderr.isatty() else 0
    batch, shares_terminal = None, sys.stdout.isatty()
    with Rank().progress("Scanning", total, "file") as bar:
        for batch in scan_batches(detector, files):
            if shares_terminal:
                bar.clear()
            yield batch
            bar.update(len(batch))
    require(batch, f"There are no images in {printable(', '.join(files.paths))}.")

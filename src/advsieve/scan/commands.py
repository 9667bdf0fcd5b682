"""`advsieve scan` and `advsieve recalibrate`."""

import sys
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
import torch

from advsieve.bundle import CalibratedDetector, check_destination, load_detector, stored_weights, write_bundle
from advsieve.errors import InputError, require
from advsieve.evaluation.calibration import images_needed
from advsieve.rank import Rank
from advsieve.reporting.terminal import say, warn
from advsieve.scan.evidence import can_clear, statement
from advsieve.scan.files import Files, Unreadable
from advsieve.scan.output import FORMS, printable
from advsieve.scan.recalibration import recalibrate
from advsieve.scan.scoring import Finding, scan_batches
from advsieve.scan.tally import Tally


def open_bundle(options: Namespace) -> CalibratedDetector:
    try:
        torch.zeros(1, device=options.device).item()
    except Exception as error:  # Each kind of missing device has an error of its own.
        raise InputError(f"There is no device {options.device} here. Try --device cpu.") from error
    return load_detector(options.bundle, allow=options.allow, device=options.device)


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
    require(
        batch,
        f"There are no PNG, JPEG, WebP, BMP or TIFF files in {printable(', '.join(files.paths))}. "
        "To try a file with another extension, name it.",
    )


def scan(options: Namespace) -> int:
    detector, files, form = open_bundle(options), Files(options.paths), FORMS[options.form]
    tally, clears = Tally(detector.description), can_clear(detector.description)
    lines = [form.header] if form.header else []
    for batch in findings(detector, files):
        for finding in batch:
            tally.add(finding)
            lines.append(form.line(finding, clears))
        say("\n".join(lines))
        lines = []
    summary = "\n".join(map(printable, tally.summary(files.skipped)))
    say(f"\n{summary}") if options.form == "table" else warn(summary)
    return tally.status


def recalibrate_bundle(options: Namespace) -> int:
    source, destination = options.bundle.expanduser(), options.export.expanduser()
    check_destination(destination)
    detector, scores = open_bundle(options), []
    before = detector.description
    fpr = before.fpr if options.fpr is None else options.fpr
    images_needed(fpr)  # It refuses an impossible rate, before any file is read.
    for batch in findings(detector, Files(options.paths)):
        for finding in batch:
            if isinstance(finding, Unreadable):
                warn(printable(f"Left out {finding.path}: {finding.reason}"))
            else:
                scores.append(finding.score)
    clean = np.array(scores)
    after = recalibrate(before, clean, fpr)
    write_bundle(destination, after, *stored_weights(source))
    share = np.mean(clean > before.threshold)
    say(
        f"Threshold {after.threshold:.5g}, for {fpr * 100:g}% false positives, from {len(scores):,} clean "
        f"files. The old one, {before.threshold:.5g}, flagged {share:.1%} of them."
    )
    say("\n".join([*map(printable, statement(after)), f"Bundle: {destination}"]))
    return 0
